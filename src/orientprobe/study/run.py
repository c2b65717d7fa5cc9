"""What one call of Snakemake makes of a study: its specs, with results/ made ready for them."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import uuid4

import psutil

from orientprobe.config.study import Study
from orientprobe.core.errors import StudyError
from orientprobe.core.files import leads_to
from orientprobe.core.hardware import cpu_has_bfloat16, gpu_generation
from orientprobe.core.progress import waiting
from orientprobe.core.specs import Cost, Spec, key_in, save_spec
from orientprobe.jobs.costs import Machine
from orientprobe.jobs.plan import Plan
from orientprobe.jobs.survey import Survey
from orientprobe.stages import all_stages
from orientprobe.study.checks import load_checks
from orientprobe.study.dtypes import pin_dtypes, resolve_dtypes
from orientprobe.study.links import set_aside
from orientprobe.study.migrations import take_over
from orientprobe.study.plan_table import describe_plan
from orientprobe.study.store import behind, link_stored_files, settled
from orientprobe.study.summarise import summarise
from orientprobe.study.survey import count_extractions, survey_models, survey_pictures
from orientprobe.study.upkeep import unsound_files

CLUSTER_THREADS = 8
FIRST_WITH_BFLOAT16 = 8  # Ampere


@dataclass(frozen=True)
class Invocation:
    results: Path
    folders: Sequence[Path]  # where relative paths may start
    real: bool  # whether jobs will run. If not, nothing is fetched
    may_change_files: bool  # finished ones, in results/
    cluster: bool
    cores: int


def plan_study(survey: Survey, machine: Machine, dtypes: Mapping[str, str]) -> Plan:
    plan = Plan(survey, machine, dtypes)
    for stage in all_stages():
        stage.plan(plan)
    return plan


class Run:
    def __init__(self, config: Study, invocation: Invocation) -> None:
        self.invocation, self.results = invocation, invocation.results
        with waiting("Checking the pictures"):
            self.survey = survey = survey_pictures(config, invocation.folders, self.results)
        for note in survey.notes if invocation.real else ():  # a dry run has them below its plan
            print(note, file=sys.stderr, flush=True)
        if survey.missing and invocation.real:
            raise StudyError(survey.missing_message())
        self.machine, self.dtypes = self._machine_and_dtypes()
        with waiting("Checking the checkpoints"):
            survey_models(survey, offline=not invocation.real)
        with waiting("Planning the jobs"):
            self._prepare()

    def _prepare(self) -> None:
        """A dry run adds links and records, and changes no finished file."""
        may_change, results = self.invocation.may_change_files, self.results
        plan = plan_study(self.survey, self.machine, self.dtypes)
        stamps = take_over(plan, results, may_move=may_change)
        self.unsound = unsound_files(plan.specs.values(), results, self.survey.memo, stamps)
        self.survey.memo.save()
        for path in self.unsound if may_change else ():
            path.unlink(missing_ok=True)
        link_stored_files(plan.specs.values(), results)
        summary, specs = summarise(plan, results), settled(plan, results)
        self.summary = summary.with_unkeyed(waits_for=behind(summary.needs, specs.values(), results))
        self.specs = specs | {self.summary.key: self.summary}
        if may_change:
            for name, current in self.summary.links.items():
                set_aside(results / name, results / current)
            pin_dtypes(self.survey.config, results, self.dtypes)
        for spec in self.specs.values() if self.invocation.real else ():
            save_spec(results, spec)
        self._request(self.summary.key, is_current=(results / self.summary.path).exists())

    def _machine_and_dtypes(self) -> tuple[Machine, dict[str, str]]:
        config, cluster = self.survey.config, self.invocation.cluster
        generation = None if cluster or config.device == "cpu" else gpu_generation()
        gpu = config.device == "cuda" or (config.device == "auto" and (cluster or generation is not None))
        machine = Machine(gpu, CLUSTER_THREADS, cluster=True)
        if not cluster:
            memory_mb = psutil.virtual_memory().total / 1e6
            machine = Machine(gpu, self.invocation.cores, memory_mb=memory_mb, model_jobs=count_extractions(config))
        checks = load_checks(self.results, machine.device)
        if cluster and checks:
            has_bfloat16 = all(check.native_dtype == "bfloat16" for check in checks.values())
        else:
            has_bfloat16 = (generation or FIRST_WITH_BFLOAT16) >= FIRST_WITH_BFLOAT16 if gpu else cpu_has_bfloat16()
        dtypes = resolve_dtypes(config, self.results, "bfloat16" if has_bfloat16 else "float32")
        usable = {
            name: check
            for name, check in checks.items()
            if not check.problem and name in config.models
            if (check.checkpoint, check.dtype) == (config.models[name].checkpoint, dtypes[name])
        }
        return replace(machine, checks=usable), dtypes

    def link_target(self, name: str) -> Spec:
        """The spec of the file that a documented name should lead to."""
        if name not in self.summary.links:
            raise StudyError(f"{self.results / name} is not part of this study. 'snakemake -n' lists what is.")
        target = self.results / self.summary.links[name]
        spec = self.specs[key_in(target.name)]
        self._request(spec.key, is_current=leads_to(self.results / name, target))
        return spec

    def _request(self, key: str, is_current: bool) -> None:
        """A name without a key is not missing when it is outdated. So it has an input, which this makes newer."""
        path = self.results / "work" / "requests" / key
        path.parent.mkdir(parents=True, exist_ok=True)
        if is_current:
            path.touch()
            os.utime(path, (0, 0))
        else:
            path.write_text(uuid4().hex)  # Snakemake passes over a newer input with the same content

    def describe(self, jobs: Iterable[tuple[str, Cost]]) -> str:
        plan = describe_plan(list(jobs), self.dtypes, self.machine, list(self.survey.config.features))
        damaged = [f"{path} is not whole. A run makes it again if a job needs it." for path in self.unsound]
        missing = [self.survey.missing_message()] if self.survey.missing else []
        return "\n\n".join([plan, *self.survey.notes, *damaged, *missing])
