# Each reads one source's embeddings. An input can be ancient(), since other content would be another file.


rule probe:
    """Fit the probes of every split, with shuffled labels beside them."""
    input:
        ancient(needed_files),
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
        script=script("job"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


# Count a set's frames and photos, and find identical frames.
use rule probe as describe_set with:
    output:
        "results/work/describe_set/{source}/{set}/{scale}.{key}.{analysis}.json",
    log:
        "results/logs/describe_set/{source}/{set}/{scale}.{key}.{analysis}.log",


# Fit the probe that chooses among a set's angles.
use rule probe as classify with:
    output:
        "results/work/classify/{source}/{set}/{scale}.{key}.{analysis}.json",
    log:
        "results/logs/classify/{source}/{set}/{scale}.{key}.{analysis}.log",


# Swap features from an anchor into targets, and refit on few features. Reads `probe` too.
use rule probe as substitute with:
    output:
        "results/work/substitute/{source}/{set}/{scale}.{key}.{analysis}.json",
    log:
        "results/logs/substitute/{source}/{set}/{scale}.{key}.{analysis}.log",


# Test one set's probe on other sets. Reads `probe` and those sets' embeddings too.
use rule probe as transfer with:
    output:
        "results/work/transfer/{source}/{set}/{scale}.{key}.{analysis}.json",
    log:
        "results/logs/transfer/{source}/{set}/{scale}.{key}.{analysis}.log",


# Work out the steps for steering. Reads `probe` too.
use rule probe as directions with:
    output:
        "results/work/directions/{source}/{set}/{scale}.{key}.{analysis}.json",
    log:
        "results/logs/directions/{source}/{set}/{scale}.{key}.{analysis}.log",


# See whether the traces of resampling alone give the angle away.
use rule probe as resampling with:
    output:
        "results/work/resampling/{source}/{set}/{scale}.{key}.{analysis}.json",
    log:
        "results/logs/resampling/{source}/{set}/{scale}.{key}.{analysis}.log",
