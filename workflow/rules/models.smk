# Each model job waits for its downloads. It draws its own frames from the pictures, so no file of frames is an input.


rule download:
    """Fetch a checkpoint's file once, on the machine that has a network."""
    output:
        "results/work/downloads/{key}",
    log:
        "results/logs/download/{key}.log",
    priority: 1
    localrule: True
    conda:
        "../envs/cpu.yaml"
    resources:
        **LOCAL_JOB,
    params:
        script=script("job", offline=False),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule extract:
    """Store the features of a model, or of its untrained twin."""
    input:
        ancient(needed_files),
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
        script=script("job"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


# Store the whole model's answers.
use rule extract as ask with:
    output:
        "results/answers/{source}/{set}/{scale}.{key}.jsonl",
    log:
        "results/logs/ask/{source}/{set}/{scale}.{key}.log",


# Step along `directions` inside the model.
use rule extract as steer with:
    output:
        "results/work/steering/{source}/{set}/{scale}.{key}.json",
    log:
        "results/logs/steer/{source}/{set}/{scale}.{key}.log",


# Put closed questions to a model or its `repair`, on the image tokens that `extract` stored.
use rule extract as choose with:
    output:
        "results/work/choices/{source}/{set}/{scale}.{key}.json",
    log:
        "results/logs/choose/{source}/{set}/{scale}.{key}.log",


# Shuffle, patch and block inside the language model, on those tokens.
use rule extract as trace with:
    output:
        "results/work/traces/{source}/{set}/{scale}.{key}.json",
    log:
        "results/logs/trace/{source}/{set}/{scale}.{key}.log",


# Train one adapter, on those tokens.
use rule extract as repair with:
    output:
        "results/adapters/{source}/{set}/{scale}/{run}.{key}.safetensors",
    log:
        "results/logs/repair/{source}/{set}/{scale}.{run}.{key}.log",


# Try a model on a few frames.
use rule extract as check_model with:
    output:
        "results/work/checks/{model}.{key}.json",
    log:
        "results/logs/check_model/{model}.{key}.log",
