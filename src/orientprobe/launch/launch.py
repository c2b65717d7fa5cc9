"""One call of Snakemake: reads how it was called, plans the study, and says what is to come and what was found."""

import atexit
import itertools
import logging
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from snakemake.logging import logger
from snakemake.settings.types import DeploymentMethod
from snakemake_interface_logger_plugins.common import LogEvent

from orientprobe.config.file import load_study, refuse_huge, study_for
from orientprobe.config.study import Study
from orientprobe.core.errors import StudyError
from orientprobe.core.files import fingerprint, make_link
from orientprobe.core.running import KEEP_FREED_MEMORY
from orientprobe.core.specs import Cost, Spec, load_spec
from orientprobe.launch import slurm
from orientprobe.models import os
from orientprobe.study.summary import every_spec_kind

if TYPE_CHECKING:  # a job on a cluster reads the Snakefile too, and plans nothing
    from orientprobe.study.run import Run

LONGEST_LISTING, SHORT_LISTING = 200, 20  # jobs in a dry run: a study with more than the first lists the second


@contextmanager
def without_traceback() -> Iterator[None]:
    """An exception would reach the user wrapped in Snakemake's traceback."""
    try:
        yield
    except (StudyError, OSError) as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)


class Launch:
    """`workflow`, `rules` and `config` are the Snakefile's."""

    def __init__(self, workflow: Any, rules: Any, config: Mapping[str, Any], pipeline: Path) -> None:
        self.workflow, self.rules, self.config, self.pipeline = workflow, rules, config, pipeline
        self._needs_gpu = False
        self._loaded: dict[str, Spec] = {}
        with without_traceback():  # now, since Snakemake writes the whole config out before it builds the graph
            refuse_huge(config, next(iter(workflow.configfiles), "config"))

    @property
    def results(self) -> Path:
        """Below a module's prefix, if there is one."""
        return Path(self.rules.report.output.page).parent

    @property
    def on_a_cluster(self) -> bool:
        return not self.workflow.is_main_process or self.run.machine.cluster

    @property
    def _study_variable(self) -> str:
        return f"ORIENTPROBE_STUDY_{fingerprint(str(self.results))}"

    @cached_property
    def run(self) -> "Run":
        """First asked for while the graph is built, when Snakemake knows whether and where it will run."""
        from orientprobe.study.run import Invocation, Run

        workflow = self.workflow
        real = workflow.executor_plugin is not None and not workflow.dryrun
        # In a dry run, the only trace of a cluster executor is that Snakemake sets use_threads for it.
        cluster = workflow.non_local_exec or (workflow.dryrun and workflow.execution_settings.use_threads)
        with without_traceback():
            study, folders = self._read_study()
            may_change = real and os.environ.get("ORIENTPROBE_CLEAN") != "list"
            cores = workflow.resource_settings.cores or 1
            run = Run(study, Invocation(self.results, folders, real, may_change, cluster, cores))
        os.environ.update(KEEP_FREED_MEMORY | dict(os.environ))
        os.environ[self._study_variable] = run.summary.key  # for jobs on a cluster
        self._tell_the_profile(spec for spec in run.specs.values() if spec.is_model_work)
        if cluster and real:
            slurm.stand_between(self.results / "work")
        if not cluster:  # jobs share this machine's memory and one GPU, unless --resources says otherwise
            for name, amount in {"mem_mb": int(run.machine.memory_mb), "gpu": 1}.items():
                if name not in workflow.resource_settings.resources:
                    workflow.register_resource(name, amount)
        if workflow.dryrun and len(run.specs) > LONGEST_LISTING and not workflow.output_settings.verbose:
            logger.addFilter(partial(_cut_the_listing_short, itertools.count(1)))
        if workflow.dryrun:
            atexit.register(self._print_plan)  # below Snakemake's long list of jobs
        elif real:
            atexit.register(_print_findings, self.results.absolute(), run.summary.path)
        return run

    def _tell_the_profile(self, specs: Iterable[Spec]) -> None:
        """Model jobs go to the GPU partition only if some have work left for a GPU."""
        self._needs_gpu |= any(spec.cost.gpu for spec in specs)
        os.environ["ORIENTPROBE_GPU"] = str(self._needs_gpu)

    def _read_study(self) -> tuple[Study, list[Path]]:
        """The config, and the folders that its relative paths may start at."""
        given = [Path(file).absolute() for file in self.workflow.config_settings.configfiles]
        files = [file for name in self.workflow.configfiles if (file := Path(name).absolute()) not in given] + given
        overrides, root = self.workflow.config_settings.config, Path(self.workflow.basedir)
        if files or self.config != overrides:
            study = study_for(self.config, files, overrides)
        else:
            files = [root / "config" / "config.yaml"]
            study = load_study(files, overrides)
        beside = files[-1].parent if files else root
        return study, [Path.cwd(), beside, *([root] if beside == root / "config" else [])]

    def spec(self, wildcards: Any) -> Any:
        """The job's own. A job without a key gets the whole study's."""
        key = _key_of(wildcards)
        if not self.workflow.is_main_process:
            key = key or os.environ[self._study_variable]
            if key not in self._loaded:
                self._loaded[key] = load_spec(self.results, key, every_spec_kind())
            return self._loaded[key]
        with without_traceback():
            if key and key not in self.run.specs:
                raise StudyError(f"No file of this study has the key {key}. 'snakemake -n' lists what it has.")
        return self.run.specs[key] if key else self.run.summary

    def cost(self, wildcards: Any, rule: str) -> Cost:
        spec = self.spec(wildcards)
        return spec.report_cost if rule == self.rules.report.rule.name else spec.cost

    def link_target(self, name: str) -> Spec:
        with without_traceback():
            return self.run.link_target(name)

    def fresh_outputs(self, rule: str) -> list[str]:
        """Of all jobs of a rule whose results are never up to date."""
        specs = [spec for spec in self.run.specs.values() if spec.rule == rule]
        self._tell_the_profile(specs)
        for spec in specs if self.run.invocation.real else ():
            (self.results / spec.path).unlink(missing_ok=True)
        return [spec.path for spec in specs]

    def command(self, script: str, *arguments: str) -> list[str]:
        python = [sys.executable]
        if DeploymentMethod.CONDA in self.workflow.deployment_settings.deployment_method:
            # The environment's own packages, and only orientprobe from ours.
            library = self.results / "work" / "library"
            make_link(library / "orientprobe", Path(__file__).parents[1])
            python = ["env", f"PYTHONPATH={library}", "python"]
        return [*python, str(self.pipeline / "scripts" / f"{script}.py"), str(self.results), *arguments]

    def dry_run_command(self, without: str) -> str:
        """This very call as a dry run, without one of its targets."""
        options = [word for word in sys.argv[1:] if word != without]
        command = shlex.join([sys.executable, "-m", "snakemake", *options, "--dry-run", "--quiet", "all"])
        return f"(cd {shlex.quote(str(self.workflow.rundir))} && {command})"

    def _print_plan(self) -> None:
        run, jobs = self.run, []
        summaries = (self.rules.tables.rule.name, self.rules.report.rule.name)
        for job in self.workflow.dag.needrun_jobs(exclude_finished=False):
            spec = run.specs.get(_key_of(job.wildcards))
            if spec and spec is not run.summary:
                jobs.append((spec.owner, spec.cost))
            elif job.output:
                jobs.append(("", self.cost({}, job.rule.name) if job.rule.name in summaries else Cost()))
        print(f"\n{run.describe(jobs)}", flush=True)
        if not all(map(run.survey.origin_of, run.survey.missing)):
            os._exit(1)


def _key_of(wildcards: Any) -> str:
    return wildcards.get("analysis") or wildcards.get("key") or ""


def _cut_the_listing_short(listed: Iterator[int], record: logging.LogRecord) -> bool:
    """The counts by rule and the plan say the rest."""
    if getattr(record, "event", None) not in (LogEvent.JOB_INFO, LogEvent.GROUP_INFO):
        return True
    if (number := next(listed)) == SHORT_LISTING + 1:
        print(f"Only {SHORT_LISTING} jobs are listed. --verbose lists all.", file=sys.stderr, flush=True)
    return number <= SHORT_LISTING and len(getattr(record, "input", [])) <= LONGEST_LISTING


def _print_findings(results: Path, marker: str) -> None:
    """Whenever a run leaves a current report. An `onsuccess` handler would replace the user's own."""
    if all((results / name).exists() for name in (marker, "findings.txt", "report.html")):
        findings = (results / "findings.txt").read_text(encoding="utf-8")
        print(f"\n{findings}\nThe report: {results / 'report.html'}", flush=True)
