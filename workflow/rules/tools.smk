rule link_embeddings:
    """The documented name, as a target or as the input of a rule of your own."""
    input:
        unpack(linked("embeddings", ".h5")),
    output:
        "results/embeddings/{source}/{set}/{scale}.h5",
    log:
        "results/logs/link_embeddings/{source}/{set}/{scale}.log",
    localrule: True
    conda:
        "../envs/cpu.yaml"
    shell:
        'ln -sf "$(basename {input.file:q})" {output:q} 2>{log:q}'


rule link_answers:
    """The documented name, as a target or as the input of a rule of your own."""
    input:
        unpack(linked("answers", ".jsonl")),
    output:
        "results/answers/{source}/{set}/{scale}.jsonl",
    log:
        "results/logs/link_answers/{source}/{set}/{scale}.log",
    localrule: True
    conda:
        "../envs/cpu.yaml"
    shell:
        'ln -sf "$(basename {input.file:q})" {output:q} 2>{log:q}'


rule check:
    """Try each model where its jobs will run, and print what was found."""
    input:
        all_checks,
    log:
        "results/logs/check.log",
    retries: 0
    localrule: True
    conda:
        "../envs/cpu.yaml"
    resources:
        **LOCAL_JOB,
    params:
        script=check_command,
    shell:
        "{params.script} {input:q} 2>&1 | tee {log:q}"


rule plan:
    """Fetch and check the checkpoints' small files, and print the plan."""
    input:
        study_is_planned,
    log:
        "results/logs/plan.log",
    localrule: True
    conda:
        "../envs/cpu.yaml"
    resources:
        **LOCAL_JOB,
    params:
        dry_run=dry_run_command,
    shell:
        "{params.dry_run} 2>&1 | tee {log:q}"


rule clean_superseded:
    """What `orientprobe clean` runs."""
    input:
        study_is_planned,
    log:
        "results/logs/clean.log",
    localrule: True
    conda:
        "../envs/cpu.yaml"
    resources:
        **LOCAL_JOB,
    params:
        script=script("clean"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"
