# From `extract`, `stimuli`, `take_in` or `join`. They can be ancient(), since other features are another file.
EMBEDDINGS = "results/embeddings/{source}/{set}/{scale}.{key}.h5"


rule take_in:
    """Store features that were made elsewhere."""
    output:
        EMBEDDINGS,
    log:
        "results/logs/take_in/{source}/{set}/{scale}.{key}.log",
    wildcard_constraints:
        key=r"i[0-9a-f]{19}",
    conda:
        "../envs/cpu.yaml"
    threads: cores
    resources:
        **CPU_JOB,
    params:
        script=script("take_in"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule join:
    """Present the files of a large set's shards as one."""
    input:
        shards=ancient(shards),
    output:
        EMBEDDINGS,
    log:
        "results/logs/join/{source}/{set}/{scale}.{key}.log",
    wildcard_constraints:
        key=r"j[0-9a-f]{19}",
    group:
        submission
    conda:
        "../envs/cpu.yaml"
    threads: cores
    resources:
        **CPU_JOB,
    params:
        script=script("join"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule describe_set:
    """Count a set's frames and photos, and find identical frames."""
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
    priority: longest_first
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


rule classify:
    """Fit the probe that chooses among a set's angles."""
    input:
        embeddings=ancient(EMBEDDINGS),
    output:
        "results/work/classify/{source}/{set}/{scale}.{key}.{analysis}.json",
    log:
        "results/logs/classify/{source}/{set}/{scale}.{key}.{analysis}.log",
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
        probes=ancient(borrowed),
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
        probes=ancient(borrowed),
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
        probes=ancient(borrowed),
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
