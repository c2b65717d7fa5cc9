rule tables:
    """Gather all results, and compare each score with its controls."""
    input:
        inputs("tables"),
    output:
        [report(path, category="Tables") for path in TABLE_FILES],
    log:
        "results/logs/tables.log",
    conda:
        "../envs/cpu.yaml"
    threads: cores("tables")
    resources:
        mem_mb=memory("tables"),
        runtime=minutes("tables"),
    params:
        script=command("tables"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"


rule report:
    """Draw the figures and write the page."""
    input:
        inputs("report"),
    output:
        report(OUTPUTS["report"], category="Report"),
        report(
            directory(FIGURES),
            patterns=["{section}/{name}.svg"],
            category="Figures",
            subcategory="{section}",
            labels={"figure": "{name}"},
        ),
    log:
        "results/logs/report.log",
    conda:
        "../envs/cpu.yaml"
    threads: cores("report")
    resources:
        mem_mb=memory("report"),
        runtime=minutes("report"),
    params:
        script=command("report"),
    shell:
        "{params.script} 2>&1 | tee {log:q}"
