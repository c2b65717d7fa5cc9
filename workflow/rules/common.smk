# What the rules ask of a job's spec, and all that the workflow reads of how Snakemake was called.

import atexit
import functools
import itertools
import math
import os
import shlex
import sys
from pathlib import Path

import orientprobe
from orientprobe import language_specs, model_specs
from orientprobe.launch import slurm
from orientprobe.analyses import all_analyses
from orientprobe.costs import shares_a_submission
from orientprobe.core.errors import StudyError
from orientprobe.core.files import file_digest, fingerprint
from orientprobe.gather import TABLES
from orientprobe.job import KEEP_FREED_MEMORY, load_spec
from orientprobe.specs import Cost
from orientprobe.config.file import refuse_huge
from orientprobe.summary import Summary
from snakemake.logging import logger
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake.settings.types import DeploymentMethod

PIPELINE_FOLDER = Path(str(workflow.current_basedir)).parents[1]
LONGEST_LISTING, SHORT_LISTING = 200, 20  # jobs in a dry run: a study with more than the first lists the second
USES_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
OFFLINE = {"HF_HUB_OFFLINE": "1"}
SPEC_KINDS = {kind.rule: kind for kind in (*model_specs.ALL, *language_specs.ALL, *all_analyses().values(), Summary)}


wildcard_constraints:
    source=r"[^/]+",
    set=r"[^/]+",
    scale=r"\d+(?:\.\d{1,5})?",
    key=r"[0-9a-fij][0-9a-f]{19}",
    analysis=r"[0-9a-f]{20}",
    number=r"\d+",
    run=r"[a-z]+-\w+",


def refuse(message):
    # An exception would reach the user wrapped in Snakemake's traceback.
    print(message, file=sys.stderr, flush=True)
    os._exit(1)


def without_traceback(function):
    @functools.wraps(function)
    def guarded(*arguments):
        try:
            return function(*arguments)
        except (StudyError, OSError) as error:
            refuse(error)

    return guarded


# Now, since Snakemake writes the whole config out before it builds the graph.
without_traceback(refuse_huge)(config, next(iter(workflow.configfiles), "config"))


def results_folder():
    """Below a module's prefix, if there is one."""
    return Path(rules.report.output.page).parent


def below_results(*paths):
    """As a rule would write them. Snakemake adds a module's prefix itself."""
    return [f"results/{path}" for path in paths]


def read_study():
    """The config, and the folders that its relative paths may start at."""
    from orientprobe.config.file import load_study, study_for

    given = [Path(file).absolute() for file in workflow.config_settings.configfiles]
    files = [file for name in workflow.configfiles if (file := Path(name).absolute()) not in given] + given
    overrides, root = workflow.config_settings.config, Path(workflow.basedir)
    if files or config != overrides:
        study = study_for(config, files, overrides)
    else:
        files = [root / "config" / "config.yaml"]
        study = load_study(files, overrides)
    beside = files[-1].parent if files else root
    return study, [Path.cwd(), beside, *([root] if beside == root / "config" else [])]


@functools.cache
@without_traceback
def this_run():
    """First called while the DAG is built, when Snakemake knows whether and where it will run."""
    from orientprobe.study.run import Invocation, Run

    study, folders = read_study()
    real = workflow.executor_plugin is not None and not workflow.dryrun
    # In a dry run, the only trace of a cluster executor is that Snakemake sets use_threads for it.
    cluster = workflow.non_local_exec or (workflow.dryrun and workflow.execution_settings.use_threads)
    definitions = sorted(PIPELINE_FOLDER.glob("workflow/*/*.*"))
    digest = fingerprint([USES_CONDA, *map(file_digest, definitions)])
    forced = workflow.dag_settings.forceall or workflow.dag_settings.forcetargets or forces_a_borrower()
    all_cores = workflow.resource_settings.cores or 1
    os.environ.update(KEEP_FREED_MEMORY | dict(os.environ))
    run = Run(study, Invocation(results_folder(), folders, real, cluster, all_cores, digest, forced))

    # For the profile, and for jobs on a cluster, which read this file again.
    os.environ.update({"ORIENTPROBE_GPU": str(run.machine.gpu), study_variable(): run.summary.key})
    if cluster and real:
        slurm.stand_between(results_folder() / "work")
    if not cluster:  # jobs share this machine's memory and one GPU, unless --resources says otherwise
        for name, amount in {"mem_mb": int(run.machine.memory_mb), "gpu": 1}.items():
            if name not in workflow.resource_settings.resources:
                workflow.register_resource(name, amount)
    if workflow.dryrun and len(run.specs) > LONGEST_LISTING and not workflow.output_settings.verbose:
        logger.addFilter(cut_the_listing_short)
    if workflow.dryrun:
        atexit.register(print_plan)  # below Snakemake's long list of jobs
    elif real:
        atexit.register(print_findings, results_folder().absolute(), run.summary.path)
    return run


def forces_a_borrower():
    return bool(set(workflow.dag_settings.forcerun) - {rules.tables.rule.name, rules.report.rule.name})


def cut_the_listing_short(record, listed=itertools.count(1)):
    """The counts by rule and the plan say the rest."""
    if getattr(record, "event", None) not in (LogEvent.JOB_INFO, LogEvent.GROUP_INFO):
        return True
    if (number := next(listed)) == SHORT_LISTING + 1:
        print(f"Only {SHORT_LISTING} jobs are listed. --verbose lists all.", file=sys.stderr, flush=True)
    return number <= SHORT_LISTING and len(getattr(record, "input", [])) <= LONGEST_LISTING


def print_findings(results, marker):
    """Whenever a run leaves a current report. An `onsuccess` handler would replace the user's own."""
    if all((results / name).exists() for name in (marker, "findings.txt", "report.html")):
        findings = (results / "findings.txt").read_text(encoding="utf-8")
        print(f"\n{findings}\nThe report: {results / 'report.html'}", flush=True)


def study_variable():
    return f"ORIENTPROBE_STUDY_{fingerprint(str(results_folder()))}"


def print_plan():
    run, jobs = this_run(), []
    for job in workflow.dag.needrun_jobs(exclude_finished=False):
        if found := run.specs.get(key_of(job.wildcards)):
            jobs.append((found.owner, Cost() if found is run.summary else found.cost))
        elif job.output:
            costs = {rules.tables.rule.name: run.summary.cost, rules.report.rule.name: run.summary.report_cost}
            jobs.append(("", costs.get(job.rule.name, Cost())))
    print(f"\n{run.describe(jobs)}", flush=True)
    if not all(map(run.study.origin_of, run.study.missing)):
        os._exit(1)


def key_of(wildcards):
    return wildcards.get("analysis") or wildcards.get("key")


@functools.cache
def spec_by_key(key):
    if not workflow.is_main_process:
        return load_spec(results_folder(), key or os.environ[study_variable()], SPEC_KINDS)
    if key and key not in this_run().specs:
        refuse(f"No file of this study has the key {key}. 'snakemake -n' lists what it has.")
    return this_run().specs[key] if key else this_run().summary


def spec(wildcards):
    """The job's own. A job without a key gets the whole study's."""
    return spec_by_key(key_of(wildcards))


# Inputs


def weights(wildcards):
    return below_results(*spec(wildcards).downloads)


def test_sets(wildcards):
    return below_results(*(stored.path for stored in spec(wildcards).tests))


def steps(wildcards):
    return below_results(spec(wildcards).directions)


def borrowed(wildcards):
    return below_results(*spec(wildcards).waits_for)


def repaired_weights(wildcards):
    return below_results(*filter(None, [spec(wildcards).repair]))


def all_results(wildcards):
    return below_results(*spec(wildcards).inputs)


def shards(wildcards):
    return below_results(*(stored.path for stored in spec(wildcards).parts))


def study_marker(wildcards):
    return below_results(spec(wildcards).path)


def linked(folder, suffix):
    @without_traceback
    def inputs(wildcards):
        target = this_run().link_target(f"{folder}/{wildcards.source}/{wildcards.set}/{wildcards.scale}{suffix}")
        return {"file": ancient(below_results(target.path)), "request": f"results/work/requests/{target.key}"}

    return inputs


@without_traceback
def all_checks(wildcards):
    return below_results(*(each.path for each in this_run().checks))


def nothing_but_the_study(wildcards):
    this_run()
    return []


# Commands. Snakemake does not track a param whose function takes `threads`, so a moved Python reruns nothing.


def python():
    if not USES_CONDA:
        return [sys.executable]
    # The environment's own packages, and only orientprobe from ours.
    package = Path(orientprobe.__file__).parent
    link = results_folder() / "work" / "library" / package.name
    if link.resolve() != package.resolve():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(package)
    return ["env", f"PYTHONPATH={link.parent}", "python"]


def script_path(name):
    return PIPELINE_FOLDER / "scripts" / f"{name}.py"


def script(name, offline=False):
    def command(wildcards, threads):
        arguments = [script_path(name), results_folder(), spec(wildcards).key]
        environment = ["env", *map("=".join, OFFLINE.items())] if offline else []
        return shlex.join([*environment, *python(), *map(str, arguments)])

    return command


def on_a_cluster():
    return not workflow.is_main_process or this_run().machine.cluster


def check_command(wildcards, threads):
    return shlex.join([*python(), str(script_path("check")), str(results_folder())])


def dry_run_command(wildcards, threads):
    options = [word for word in sys.argv[1:] if word != rules.plan.rule.name]
    command = shlex.join([sys.executable, "-m", "snakemake", *options, "--dry-run", "--quiet", "all"])
    return f"(cd {shlex.quote(str(workflow.rundir))} && {command})"


# Resources


def cost(wildcards, rulename):
    return spec(wildcards).report_cost if rulename == rules.report.rule.name else spec(wildcards).cost


def cores(wildcards, rulename):
    return cost(wildcards, rulename).threads


def memory(wildcards, attempt, rulename):
    return math.ceil(cost(wildcards, rulename).memory_mb * 1.5 ** (attempt - 1))


def minutes(wildcards, attempt, rulename):
    return math.ceil(10 + 3 * cost(wildcards, rulename).seconds / 60) * 2 ** (attempt - 1)


def gpus(wildcards):
    return int(spec(wildcards).cost.gpu)


def longest_first(wildcards):
    """Between 0 and 1, so after downloads, and before the short jobs that fill the cores at the end."""
    return 1 - 1 / (1 + spec(wildcards).cost.seconds)


def submission(wildcards):
    """On a cluster, short jobs form groups. Those on pixels need not wait for a model."""
    # Behind a probe that has a submission of its own, a job could end up in a group that this probe waits for.
    keys = [key_of(wildcards), *spec(wildcards).borrowed.split(".")[-2:-1]]
    if on_a_cluster() and all(shares_a_submission(spec_by_key(key).cost) for key in keys):
        return "pixels" if wildcards.get("source", "_pixels") == "_pixels" else "analyses"


# No job needs scratch space.
# With `mpi` set, to anything, Slurm's plugin starts the job without srun, from which it would hide SLURM_CONF.
CPU_JOB = {"mem_mb": memory, "runtime": minutes, "disk_mb": 0, "mpi": 0}
LOCAL_JOB = {"mem_mb": 500, "disk_mb": 0}
MODEL_JOB = CPU_JOB | {"gpu": gpus}
