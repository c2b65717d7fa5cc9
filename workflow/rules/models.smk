# Each job draws its own frames from the pictures, so no file of frames is an input here.


rule download:
    """Fetch weights once, on the machine that has a network."""
    output:
        touch("results/work/downloads/{key}.{number}"),
    log:
        "results/logs/download/{key}.{number}.log",
    priority: 1
    localrule: True
    conda:
        "../envs/cpu.yaml"
    resources:
        **LOCAL_JOB,
    params:
        script=script("download"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule extract:
    """Store the features of a model, or of its untrained twin."""
    input:
        weights=ancient(weights),
    output:
        "results/embeddings/{source}/{set}/{scale}.{key}.h5",
    log:
        "results/logs/extract/{source}/{set}/{scale}.{key}.log",
    wildcard_constraints:
        source=r"(?!_pixels/)[^/]+",
        key=r"[0-9a-f]{20}",
    priority: longest_first
    conda:
        "../envs/gpu.yaml"
    threads: cores
    resources:
        **MODEL_JOB,
    params:
        script=script("extract", offline=True),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule ask:
    """Store the whole model's answers."""
    input:
        weights=ancient(weights),
    output:
        "results/answers/{source}/{set}/{scale}.{key}.jsonl",
    log:
        "results/logs/ask/{source}/{set}/{scale}.{key}.log",
    priority: longest_first
    conda:
        "../envs/gpu.yaml"
    threads: cores
    resources:
        **MODEL_JOB,
    params:
        script=script("ask", offline=True),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule steer:
    """Step along a probe's directions inside the model."""
    input:
        weights=ancient(weights),
        directions=ancient(steps),
    output:
        "results/work/steering/{source}/{set}/{scale}.{key}.json",
    log:
        "results/logs/steer/{source}/{set}/{scale}.{key}.log",
    priority: longest_first
    conda:
        "../envs/gpu.yaml"
    threads: cores
    resources:
        **MODEL_JOB,
    params:
        script=script("steer", offline=True),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule check_model:
    """Try a model on a few frames."""
    input:
        weights=ancient(weights),
    output:
        "results/work/checks/{model}.{key}.json",
    log:
        "results/logs/check_model/{model}.{key}.log",
    priority: longest_first
    conda:
        "../envs/gpu.yaml"
    threads: cores
    resources:
        **MODEL_JOB,
    params:
        script=script("check_model", offline=True),
    shell:
        "{params.script} 2>&1 | tee {log:q}"
