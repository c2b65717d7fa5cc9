"""What one call of Snakemake makes of a study: its specs, with results/ made ready for them."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from uuid import uuid4

import psutil

from orientprobe.analyses.base import Analysis
from orientprobe.config.study import Study
from orientprobe.core.errors import StudyError
from orientprobe.core.hardware import cpu_has_bfloat16, gpu_generation
from orientprobe.core.progress import waiting
from orientprobe.costs import Machine
from orientprobe.job import save_spec, saved_fields
from orientprobe.model_specs import ModelSpec
from orientprobe.specs import Cost, Spec
from orientprobe.study import released, upkeep
from orientprobe.study.checks import load_checks
from orientprobe.study.downloads import with_its_markers
from orientprobe.study.dtypes import pin_dtypes, resolve_dtypes
from orientprobe.study.jobs import Jobs
from orientprobe.study.plan_table import describe_plan
from orientprobe.study.provenance import vouch_for
from orientprobe.study.summarise import summarise
from orientprobe.study.survey import SurveyedStudy
from orientprobe.study.whole_model_jobs import plan_check
from orientprobe.summary import leads_to

CLUSTER_THREADS = 8
FIRST_WITH_BFLOAT16 = 8  # Ampere


@dataclass(frozen=True)
class Invocation:
    results: Path
    folders: Sequence[Path]  # where relative paths may start
    real: bool  # whether jobs will run. If not, nothing is fetched
    cluster: bool
    cores: int
    workflow_digest: str  # of the rules and their environments
    forced: bool = False  # whether finished jobs may be told to run again


class Run:
    def __init__(self, config: Study, invocation: Invocation) -> None:
        self.invocation, self.results = invocation, invocation.results
        with waiting("Checking the pictures"):
            self.study = study = SurveyedStudy(config, invocation.folders, self.results)
        for note in study.notes if invocation.real else ():  # a dry run has them below its plan
            print(note, file=sys.stderr, flush=True)
        if study.missing and invocation.real:
            raise StudyError(study.missing_message())
        self.machine, self.dtypes = self._machine_and_dtypes()
        with waiting("Checking the checkpoints"):
            study.inspect_models(offline=not invocation.real)
        with waiting("Planning the jobs"):
            self._prepare()

    def _prepare(self) -> None:
        config, invocation = self.study.config, self.invocation
        self.jobs = self._plan()
        if released.take_over(self.jobs, self.results):
            self.jobs = self._plan()
        self.specs = self.jobs.specs
        self._look_over_results()
        self.summary = summarise(self.jobs, self.results)
        outputs = [self.results / spec.path for spec in self.specs.values()]
        vouch_for(outputs, self._settle_inputs(), self.results, invocation.workflow_digest, invocation.real)
        self.specs[self.summary.key] = self.summary
        if invocation.real:
            pin_dtypes(config, self.results, self.dtypes)
            for spec in self.specs.values():
                save_spec(self.results, spec)
        self._request(self.summary.key, is_current=(self.results / self.summary.path).exists())

    def _machine_and_dtypes(self) -> tuple[Machine, dict[str, str]]:
        config, cluster = self.study.config, self.invocation.cluster
        generation = None if cluster or config.device == "cpu" else gpu_generation()
        gpu = config.device == "cuda" or (config.device == "auto" and (cluster or generation is not None))
        machine = Machine(gpu, CLUSTER_THREADS, cluster=True)
        if not cluster:
            memory_mb = psutil.virtual_memory().total / 1e6
            machine = Machine(gpu, self.invocation.cores, memory_mb=memory_mb, model_jobs=self.study.extractions)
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

    def _plan(self) -> Jobs:
        return Jobs(self.study, self.machine, self.dtypes, released.released_keys(self.results))

    def _look_over_results(self) -> None:
        """A dry run only looks."""
        for pattern in ("embeddings/*/*/*.h5", "answers/*/*/*.jsonl") if self.invocation.real else ():
            for path in list(self.results.glob(pattern)):
                if upkeep.DOCUMENTED_STEM.fullmatch(path.stem):
                    upkeep.set_aside(path)
        keys = released.released_keys(self.results)
        self.unsound = upkeep.unsound_files(self.specs.values(), self.results, self.study.memo, keys)
        for path in self.unsound if self.invocation.real else ():
            path.unlink()
        self.study.memo.save()

    def _settle_inputs(self) -> list[Path]:
        """Returns the outputs of the jobs that now have other inputs than they last did."""
        changed = []
        for key, spec in self.specs.items():
            downloads = isinstance(spec, ModelSpec) and not spec.setup.local_files
            if not (downloads or spec.borrowed):
                continue
            earlier = saved_fields(self.results, key)
            if isinstance(spec, ModelSpec):
                spec = with_its_markers(spec, earlier.get("downloads", []), self.results)
            if spec.borrowed and self._must_wait(spec):
                spec = spec.but(waits_for=[spec.borrowed])
            self.specs[key] = spec
            if earlier and any(earlier.get(name, []) != getattr(spec, name, []) for name in ("downloads", "waits_for")):
                changed.append(self.results / spec.path)
        return changed

    def _must_wait(self, spec: Spec) -> bool:
        """A finished job lets go of a borrowed file that is gone, or Snakemake would redo it once that is remade."""
        own = [spec.path, *(each.path for each in spec.inputs)] if isinstance(spec, Analysis) else [spec.path]
        may_run = self.invocation.forced or not all((self.results / path).exists() for path in own)
        return may_run or (self.results / spec.borrowed).exists()

    def link_target(self, name: str) -> Spec:
        """The spec of the file that a documented name should lead to."""
        if name not in self.summary.links:
            raise StudyError(f"{self.results / name} is not part of this study. 'snakemake -n' lists what is.")
        target = self.results / self.summary.links[name]
        spec = self.specs[target.name.split(".")[-2]]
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

    @cached_property
    def checks(self) -> list[Spec]:
        checks: list[Spec] = []
        for name in sorted(self.study.config.models):
            spec = plan_check(self.jobs, name)
            if self.invocation.real:  # a check is never up to date
                (self.results / spec.path).unlink(missing_ok=True)
            checks.append(with_its_markers(spec, [], self.results))
            self.specs[spec.key] = checks[-1]
            save_spec(self.results, checks[-1])
        return checks

    def describe(self, jobs: Iterable[tuple[str, Cost]]) -> str:
        plan = describe_plan(list(jobs), self.dtypes, self.machine, list(self.study.config.features))
        damaged = [f"{path} is not whole. A run makes it again if a job needs it." for path in self.unsound]
        missing = [self.study.missing_message()] if self.study.missing else []
        return "\n\n".join([plan, *self.study.notes, *damaged, *missing])
