rule stimuli:
    """Store a set's frames, as the raw-pixel control."""
    output:
        "results/embeddings/_pixels/{set}/{scale}.{key}.h5",
    log:
        "results/logs/stimuli/{set}/{scale}.{key}.log",
    wildcard_constraints:
        key=r"[0-9a-f]{20}",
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
