# From `extract` or `stimuli`. They can be ancient(), since other features are another file.
EMBEDDINGS = "results/embeddings/{source}/{set}/{scale}.{key}.h5"


rule describe_set:
    """Count a set's frames, and keep a few for the report."""
    input:
        embeddings=ancient(EMBEDDINGS),
    output:
        "results/work/describe_set/{source}/{set}/{scale}.{key}.{analysis}.json",
    log:
        "results/logs/describe_set/{source}/{set}/{scale}.{key}.{analysis}.log",
    group:
        submission
    conda:
        "../envs/cpu.yaml"
    threads: cores
    resources:
        **CPU_JOB,
    params:
        script=script("analyse"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule probe:
    """Fit the probes of every split, with shuffled labels beside them."""
    input:
        embeddings=ancient(EMBEDDINGS),
    output:
        "results/work/probe/{source}/{set}/{scale}.{key}.{analysis}.json",
    log:
        "results/logs/probe/{source}/{set}/{scale}.{key}.{analysis}.log",
    group:
        submission
    conda:
        "../envs/cpu.yaml"
    threads: cores
    resources:
        **CPU_JOB,
    params:
        script=script("analyse"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule substitute:
    """Swap features from an anchor into targets, and refit on few features."""
    input:
        embeddings=ancient(EMBEDDINGS),
    output:
        "results/work/substitute/{source}/{set}/{scale}.{key}.{analysis}.json",
    log:
        "results/logs/substitute/{source}/{set}/{scale}.{key}.{analysis}.log",
    group:
        submission
    conda:
        "../envs/cpu.yaml"
    threads: cores
    resources:
        **CPU_JOB,
    params:
        script=script("analyse"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule transfer:
    """Test one set's probe on other sets."""
    input:
        embeddings=ancient(EMBEDDINGS),
        tests=ancient(test_sets),
    output:
        "results/work/transfer/{source}/{set}/{scale}.{key}.{analysis}.json",
    log:
        "results/logs/transfer/{source}/{set}/{scale}.{key}.{analysis}.log",
    group:
        submission
    conda:
        "../envs/cpu.yaml"
    threads: cores
    resources:
        **CPU_JOB,
    params:
        script=script("analyse"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule directions:
    """Work out the steps for steering."""
    input:
        embeddings=ancient(EMBEDDINGS),
    output:
        "results/work/directions/{source}/{set}/{scale}.{key}.{analysis}.json",
    log:
        "results/logs/directions/{source}/{set}/{scale}.{key}.{analysis}.log",
    group:
        submission
    conda:
        "../envs/cpu.yaml"
    threads: cores
    resources:
        **CPU_JOB,
    params:
        script=script("analyse"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule resampling:
    """See whether the traces of resampling alone give the angle away."""
    input:
        embeddings=ancient(EMBEDDINGS),
    output:
        "results/work/resampling/{source}/{set}/{scale}.{key}.{analysis}.json",
    log:
        "results/logs/resampling/{source}/{set}/{scale}.{key}.{analysis}.log",
    group:
        submission
    conda:
        "../envs/cpu.yaml"
    threads: cores
    resources:
        **CPU_JOB,
    params:
        script=script("analyse"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"
