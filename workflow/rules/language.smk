# These run the language model alone, on the image tokens that `extract` stored.


rule choose:
    """Put closed questions to a model, or to a repair of it."""
    input:
        weights=ancient(weights),
        tokens=ancient(borrowed),
        adapter=ancient(repaired_weights),
    output:
        "results/work/choices/{source}/{set}/{scale}.{key}.json",
    log:
        "results/logs/choose/{source}/{set}/{scale}.{key}.log",
    priority: longest_first
    conda:
        "../envs/gpu.yaml"
    threads: cores
    resources:
        **MODEL_JOB,
    params:
        script=script("choose", offline=True),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule trace:
    """Shuffle, patch and block inside the language model."""
    input:
        weights=ancient(weights),
        tokens=ancient(borrowed),
    output:
        "results/work/traces/{source}/{set}/{scale}.{key}.json",
    log:
        "results/logs/trace/{source}/{set}/{scale}.{key}.log",
    priority: longest_first
    conda:
        "../envs/gpu.yaml"
    threads: cores
    resources:
        **MODEL_JOB,
    params:
        script=script("trace", offline=True),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule repair:
    """Train one adapter."""
    input:
        weights=ancient(weights),
        tokens=ancient(borrowed),
    output:
        "results/adapters/{source}/{set}/{scale}/{run}.{key}.safetensors",
    log:
        "results/logs/repair/{source}/{set}/{scale}.{run}.{key}.log",
    priority: longest_first
    conda:
        "../envs/gpu.yaml"
    threads: cores
    resources:
        **MODEL_JOB,
    params:
        script=script("repair", offline=True),
    shell:
        "{params.script} 2>&1 | tee {log:q}"
