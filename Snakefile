# orientprobe: stimuli -> features and answers -> probes and controls -> tables -> report.
# docs/architecture.md has the rule graph.

from orientprobe.planning.job import FIGURES, MODEL_RULES, OUTPUTS, TABLE_FILES


# Loads and checks config/config.yaml or, instead of it, the file given with --configfile.
include: "workflow/rules/common.smk"
include: "workflow/rules/stimuli.smk"
include: "workflow/rules/models.smk"
include: "workflow/rules/analysis.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        all_outputs,


rule plan:
    """Fetch and check the checkpoints' small files, print the plan, and run nothing."""
    input:
        no_outputs,
