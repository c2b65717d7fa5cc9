rule probe:
    """Fit the probes of every split, with shuffled labels beside them."""
    input:
        inputs("probe"),
    output:
        OUTPUTS["probe"],
    log:
        "results/logs/probe/{source}/{set}/{scale}.log",
    conda:
        "../envs/cpu.yaml"
    threads: cores("probe")
    resources:
        mem_mb=memory("probe"),
        runtime=minutes("probe"),
    params:
        script=command("probe"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule substitute:
    """Swap features from an anchor into targets, and refit on few features."""
    input:
        inputs("substitute"),
    output:
        OUTPUTS["substitute"],
    log:
        "results/logs/substitute/{source}/{set}/{scale}.log",
    conda:
        "../envs/cpu.yaml"
    threads: cores("substitute")
    resources:
        mem_mb=memory("substitute"),
        runtime=minutes("substitute"),
    params:
        script=command("substitute"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule transfer:
    """Test one set's probe on other sets."""
    input:
        inputs("transfer"),
    output:
        OUTPUTS["transfer"],
    log:
        "results/logs/transfer/{source}/{set}/{scale}.log",
    conda:
        "../envs/cpu.yaml"
    threads: cores("transfer")
    resources:
        mem_mb=memory("transfer"),
        runtime=minutes("transfer"),
    params:
        script=command("transfer"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule directions:
    """Work out the steps for steering."""
    input:
        inputs("directions"),
    output:
        OUTPUTS["directions"],
    log:
        "results/logs/directions/{source}/{set}/{scale}.log",
    conda:
        "../envs/cpu.yaml"
    threads: cores("directions")
    resources:
        mem_mb=memory("directions"),
        runtime=minutes("directions"),
    params:
        script=command("directions"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule resampling:
    """See whether the traces of resampling alone give the angle away."""
    input:
        inputs("resampling"),
    output:
        OUTPUTS["resampling"],
    log:
        "results/logs/resampling/{source}/{set}/{scale}.log",
    conda:
        "../envs/cpu.yaml"
    threads: cores("resampling")
    resources:
        mem_mb=memory("resampling"),
        runtime=minutes("resampling"),
    params:
        script=command("resampling"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"
