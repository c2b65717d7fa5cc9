localrules:
    download,


rule download:
    """Fetch weights once, on the machine that has a network."""
    output:
        OUTPUTS["download"],
    log:
        "results/logs/download/{checkpoint}.log",
    conda:
        "../envs/cpu.yaml"
    params:
        script=command("download"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule extract:
    """Store the features of a model, or of its untrained twin."""
    input:
        inputs("extract"),
    output:
        OUTPUTS["extract"],
    log:
        "results/logs/extract/{source}/{set}/{scale}.log",
    wildcard_constraints:
        source=r"(?!_pixels/)[^/]+",
    conda:
        "../envs/gpu.yaml"
    threads: cores("extract")
    resources:
        mem_mb=memory("extract"),
        runtime=minutes("extract"),
        gpu=gpus("extract"),
    params:
        script=command("extract"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule ask:
    """Store the whole model's answers."""
    input:
        inputs("ask"),
    output:
        OUTPUTS["ask"],
    log:
        "results/logs/ask/{source}/{set}/{scale}.log",
    conda:
        "../envs/gpu.yaml"
    threads: cores("ask")
    resources:
        mem_mb=memory("ask"),
        runtime=minutes("ask"),
        gpu=gpus("ask"),
    params:
        script=command("ask"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule steer:
    """Step along a probe's directions inside the model."""
    input:
        inputs("steer"),
    output:
        OUTPUTS["steer"],
    log:
        "results/logs/steer/{source}/{set}/{scale}.log",
    conda:
        "../envs/gpu.yaml"
    threads: cores("steer")
    resources:
        mem_mb=memory("steer"),
        runtime=minutes("steer"),
        gpu=gpus("steer"),
    params:
        script=command("steer"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"
