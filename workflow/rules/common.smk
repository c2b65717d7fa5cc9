# Joins orientprobe's list of jobs to Snakemake. All that reaches into Snakemake's own state is here.

import atexit
import functools
import math
import os
import shlex
import shutil
import sys
from pathlib import Path

import orientprobe
import psutil
from orientprobe.config_file import load_study
from orientprobe.errors import StudyError
from orientprobe.planning import owner, records
from orientprobe.planning.costs import Machine
from orientprobe.planning.job import WORK, freeze, frozen_jobs
from orientprobe.planning.jobs import JobList
from orientprobe.planning.plan import describe_plan
from orientprobe.planning.study import SurveyedStudy
from snakemake.settings.enums import RerunTrigger
from snakemake.settings.types import DeploymentMethod

SCRIPTS = Path(workflow.current_basedir).parents[1] / "scripts"
USES_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
CLUSTER_THREADS = 8


def refuse(message):
    # An exception would reach the user wrapped in Snakemake's traceback.
    print(message, file=sys.stderr, flush=True)
    os._exit(1)


def read_study():
    root = Path(workflow.basedir)
    files = list(workflow.config_settings.configfiles) or [root / "config" / "config.yaml"]
    folders = [Path.cwd(), files[-1].parent]
    if folders[1] == root / "config":
        folders.append(root)
    try:
        return SurveyedStudy(load_study(files, workflow.config_settings.config), folders)
    except (StudyError, OSError) as error:
        refuse(error)


# On a cluster each job reads this file again. It then takes the jobs that the run began with.
study = read_study() if workflow.is_main_process else None

if study and study.config.device == "cpu":
    # The profile names the GPU partition for these rules.
    overrides = workflow.resource_settings._parsed_overwrite_resources
    for name in MODEL_RULES:
        overrides.pop(name, None)


@functools.cache
def jobs():
    """First called while the DAG is built, when Snakemake knows whether and where it will run."""
    if not study:
        return frozen_jobs()
    try:
        return plan_run(real=workflow.executor_plugin is not None and not workflow.dryrun)
    except (StudyError, OSError) as error:
        refuse(error)


def plan_run(real):
    if study.missing and real:
        refuse(study.missing_message())
    study.inspect_models(offline=not real)
    device = study.config.device
    # In a dry run, the only trace of a cluster executor is that Snakemake sets use_threads for it.
    cluster = workflow.non_local_exec or (workflow.dryrun and workflow.execution_settings.use_threads)
    gpu = device == "cuda" or (device == "auto" and (cluster or shutil.which("nvidia-smi") is not None))
    machine = Machine(gpu, CLUSTER_THREADS)
    if not cluster:
        machine = Machine(
            gpu,
            workflow.cores if real else os.cpu_count(),
            psutil.virtual_memory().total / 1e6,
            study.extractions,
        )
        # Jobs here share one machine's memory and one GPU, unless --resources says otherwise.
        for name, amount in {"mem_mb": int(machine.memory_mb), "gpu": 1}.items():
            if name not in workflow.global_resources:
                workflow.register_resource(name, amount)
    listed = JobList(study, machine).jobs
    waiting = records.pending(listed)

    workflow.dag_settings.rerun_triggers = frozenset({RerunTrigger.MTIME})
    workflow.dag.forcefiles.update(name for name, job in waiting.items() if job.output.exists())
    workflow.dag.ignore_incomplete = True  # outputs appear whole or not at all

    plan = describe_plan(list(waiting.values()), list(study.config.models), gpu)
    if real:
        freeze(listed)
        if owner.take_over():
            for lock in Path(".snakemake/locks").glob("*.lock"):
                lock.unlink()
        if waiting:
            print(plan, file=sys.stderr)
    elif workflow.dryrun:
        plan += f"\n\n{study.missing_message()}" if study.missing else ""
        if study.missing.keys() - study.config.origins.keys():
            refuse(plan)
        atexit.register(print, f"\n{plan}")  # below Snakemake's long list of jobs
    return listed


def all_outputs(wildcards):
    return [name for name, job in jobs().items() if job.rule != "download"]


def no_outputs(wildcards):
    jobs()
    return []


def job_of(rule, wildcards):
    output = OUTPUTS[rule].format(**wildcards)
    if output not in jobs():
        refuse(f"{output} is not part of this study. 'snakemake -n' lists what is.")
    return jobs()[output]


def inputs(rule):
    def paths(wildcards):
        job, settings = job_of(rule, wildcards), workflow.dag_settings
        # A finished GPU job names no inputs, so that a newer file alone never reruns it.
        # ancient() will not do: it can hide stale jobs further down from Snakemake.
        forced = settings.forceall or settings.forcerun or settings.forcetargets
        settled = study and rule in MODEL_RULES and not forced and records.is_done(job)
        return [] if settled else job.inputs

    return paths


def command(rule):
    def build(wildcards):
        python = [sys.executable]
        if USES_CONDA:  # the environment's own packages, and only orientprobe from ours
            python = ["env", f"PYTHONPATH={library_link()}", "python"]
        offline = ["env", "HF_HUB_OFFLINE=1"] if rule in MODEL_RULES else []
        return shlex.join([*offline, *python, str(SCRIPTS / f"{rule}.py"), job_of(rule, wildcards).outputs[0]])

    return build


def library_link():
    package = Path(orientprobe.__file__).parent
    link = WORK / "library" / package.name
    if link.resolve() != package.resolve():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(package)
    return link.parent


def cores(rule):
    return lambda wildcards: job_of(rule, wildcards).cost.threads


def memory(rule):
    return lambda wildcards, attempt: math.ceil(job_of(rule, wildcards).cost.memory_mb * 1.5 ** (attempt - 1))


def minutes(rule):
    return lambda wildcards, attempt: math.ceil(10 + 3 * job_of(rule, wildcards).cost.seconds / 60) * 2 ** (attempt - 1)


def gpus(rule):
    return lambda wildcards: int(job_of(rule, wildcards).cost.gpu)


wildcard_constraints:
    source=r"[^/]+",
    set=r"[^/]+",
    scale=r"[^/]+",
    checkpoint=r"[^/]+",
