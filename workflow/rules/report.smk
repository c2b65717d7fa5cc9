rule begin_study:
    """Mark results/ as this study's, and take away another's report."""
    input:
        request="results/work/requests/{key}",
    output:
        "results/work/current/{key}",
    log:
        "results/logs/begin_study/{key}.log",
    priority: 1
    localrule: True
    conda:
        "../envs/cpu.yaml"
    resources:
        **LOCAL_JOB,
    params:
        script=script("begin_study"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule tables:
    """Gather all results, and compare each score with its controls."""
    input:
        results=needed_files,
        current=study_marker,
    output:
        [report(f"results/tables/{name}.tsv", category="Tables") for name in TABLE_COLUMNS],
    log:
        "results/logs/tables.log",
    conda:
        "../envs/cpu.yaml"
    threads: cores
    resources:
        **CPU_JOB,
    params:
        script=script("tables"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule report:
    """Draw the figures and write the page."""
    input:
        tables=rules.tables.output,
    output:
        page=report("results/report.html", category="Report"),
        findings="results/findings.txt",
        latex=directory("results/latex"),
        figures=report(
            directory("results/figures"),
            patterns=["{section}/{name}.svg"],
            category="Figures",
            subcategory="{section}",
            labels={"figure": "{name}"},
        ),
    log:
        "results/logs/report.log",
    conda:
        "../envs/cpu.yaml"
    threads: cores
    resources:
        **CPU_JOB,
    params:
        script=script("report"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"
