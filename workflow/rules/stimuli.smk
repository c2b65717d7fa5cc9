rule stimuli:
    """Render a set's frames. The file is also the raw-pixel control."""
    output:
        OUTPUTS["stimuli"],
    log:
        "results/logs/stimuli/{set}/{scale}.log",
    conda:
        "../envs/cpu.yaml"
    threads: cores("stimuli")
    resources:
        mem_mb=memory("stimuli"),
        runtime=minutes("stimuli"),
    params:
        script=command("stimuli"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"
