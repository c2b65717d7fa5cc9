# orientprobe: frames -> features and answers -> probes and controls -> tables -> report.
# An output's name holds a key for all that it was made from. docs/architecture.md has the rule graph.


include: "workflow/rules/common.smk"
include: "workflow/rules/analysis.smk"
include: "workflow/rules/sources.smk"
include: "workflow/rules/models.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/tools.smk"


rule all:
    default_target: True
    input:
        current=study_marker,
        tables=rules.tables.output,
        report=rules.report.output,
