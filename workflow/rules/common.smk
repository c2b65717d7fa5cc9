# What the rules ask of a job's spec: its inputs, its command and its resources.

import math
import shlex
import sys
from pathlib import Path

from orientprobe.launch.launch import Launch
from orientprobe.study.tables import TABLE_COLUMNS

launch = Launch(workflow, rules, config, Path(str(workflow.current_basedir)).parents[1])


wildcard_constraints:
    source=r"[^/]+",
    set=r"[^/]+",
    scale=r"\d+(?:\.\d{1,5})?",
    key=r"[0-9a-fij][0-9a-f]{19}",
    analysis=r"[0-9a-f]{20}",
    run=r"[a-z]+-\w+",


# Inputs


def below_results(paths):
    """As a rule would write them. Snakemake adds a module's prefix itself."""
    return [f"results/{path}" for path in paths]


def needed_files(wildcards):
    return below_results(launch.spec(wildcards).waits_for)


def study_marker(wildcards):
    return below_results([launch.spec(wildcards).path])


def linked(folder, suffix):
    def inputs(wildcards):
        target = launch.link_target(f"{folder}/{wildcards.source}/{wildcards.set}/{wildcards.scale}{suffix}")
        return {"file": ancient(below_results([target.path])), "request": f"results/work/requests/{target.key}"}

    return inputs


def all_checks(wildcards):
    return below_results(launch.fresh_outputs("check_model"))


def study_is_planned(wildcards):
    """No file. Asking for the spec plans the study, and refuses a faulty one."""
    launch.spec(wildcards)
    return []


# Commands. Snakemake does not track a param whose function takes `threads`, so a moved Python reruns nothing.


def script(name, offline=True):
    def command(wildcards, threads):
        environment = ["env", "HF_HUB_OFFLINE=1"] if offline else []
        return shlex.join([*environment, *launch.command(name, launch.spec(wildcards).key)])

    return command


def check_command(wildcards, threads):
    return shlex.join(launch.command("check"))


def dry_run_command(wildcards, threads):
    return launch.dry_run_command(without=rules.plan.rule.name)


# Resources


def cores(wildcards, rulename):
    return launch.cost(wildcards, rulename).threads


def memory(wildcards, attempt, rulename):
    return math.ceil(launch.cost(wildcards, rulename).memory_mb * 1.5 ** (attempt - 1))


def minutes(wildcards, attempt, rulename):
    return math.ceil(10 + 3 * launch.cost(wildcards, rulename).seconds / 60) * 2 ** (attempt - 1)


def gpus(wildcards):
    return int(launch.spec(wildcards).cost.gpu)


def longest_first(wildcards):
    """Between 0 and 1, so after downloads, and before the short jobs that fill the cores at the end."""
    return 1 - 1 / (1 + launch.spec(wildcards).cost.seconds)


def submission(wildcards):
    """On a cluster, short jobs form groups. Those on pixels need not wait for a model."""
    if launch.on_a_cluster and launch.spec(wildcards).cost.is_short:
        return "pixels" if wildcards.get("source", "_pixels") == "_pixels" else "analyses"


def mpi(wildcards):
    """With this set, to anything, Slurm's plugin starts a job without srun, whose options sites disagree on.

    But the process that picks an array's task must not see it, or every task would run the first one's job.
    """
    return None if any(word.startswith("--slurm-jobstep-array-execs") for word in sys.argv) else 0


# No job needs scratch space. Without `nodes`, a job's two cards could lie in two machines.
CPU_JOB = {"mem_mb": memory, "runtime": minutes, "disk_mb": 0, "mpi": mpi}
LOCAL_JOB = {"mem_mb": 500, "disk_mb": 0}
MODEL_JOB = CPU_JOB | {"gpu": gpus, "nodes": 1}
