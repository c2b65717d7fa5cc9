rule stimuli:
    """Store a set's frames, as the raw-pixel control."""
    output:
        "results/embeddings/_pixels/{set}/{scale}.{key}.h5",
    log:
        "results/logs/stimuli/{set}/{scale}.{key}.log",
    group:
        submission
    conda:
        "../envs/cpu.yaml"
    threads: cores
    resources:
        **CPU_JOB,
    params:
        script=script("stimuli"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"
