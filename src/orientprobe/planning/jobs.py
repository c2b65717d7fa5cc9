"""The jobs that a study implies. A job's settings are its own slice of the config, and nothing else."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from orientprobe.analysis.splits import random_test_rows, substitution_frames, unseen_rows
from orientprobe.angles import covered_arc
from orientprobe.config import LANGUAGE_TAP, main_taps
from orientprobe.errors import StudyError
from orientprobe.files import canonical, fingerprint
from orientprobe.planning.costs import Machine, analysis_cost, features_of, model_cost, stimuli_cost
from orientprobe.planning.job import FIGURES, OUTPUTS, TABLE_FILES, VERSIONS, Cost, Job
from orientprobe.planning.study import SurveyedStudy
from orientprobe.prompts import prompt_for
from orientprobe.stimuli.recipe import Recipe

PIXELS, UNTRAINED, AND_BACK = "_pixels", "_untrained-", "+back"  # no name in a config can look like these
CANDIDATE_STEP = 15
Place = tuple[str, str, str]  # source, set, scale


def output_of(rule: str, place: Place) -> str:
    return OUTPUTS[rule].format(source=place[0], set=place[1], scale=place[2])


class JobList:
    def __init__(self, study: SurveyedStudy, machine: Machine) -> None:
        self.study, self.config, self.machine = study, study.config, machine
        self.jobs: dict[str, Job] = {}
        self.widths: dict[Place, dict[str, int]] = {}  # the features of each tap, where known
        self.sets: list[dict[str, Any]] = []
        self.results: list[dict[str, Any]] = []  # where the tables find each model's files for a set and scale
        for name, recipes in study.recipes.items():
            for scale, recipe in recipes.items():
                self._add_set(name, scale, recipe)
        for model in sorted(self.config.models):
            for name in self.config.sets_of(model):
                for scale, recipe in study.recipes[name].items():
                    self._add_model_on_set((model, name, scale), recipe)
        for result in self.results:
            self._add_transfer(result)
        self._add_summaries()

    def _add(
        self,
        rule: str,
        place: Place,
        cost: Cost,
        inputs: Sequence[str],
        settings: dict[str, Any],
        context: dict[str, Any] | None = None,
    ) -> str:
        """`settings` and `inputs` decide the output. `context` also reaches the script, and may change freely."""
        output = output_of(rule, place)
        stamp = fingerprint([rule, VERSIONS[rule], settings, [self.jobs[path].fingerprint for path in inputs]])
        model = "" if place[0] == PIXELS else place[0].removeprefix(UNTRAINED)
        self.jobs[output] = Job(rule, [output], list(inputs), settings | (context or {}), stamp, model, cost)
        return output

    def _add_set(self, name: str, scale: str, recipe: Recipe) -> None:
        variants = {name: recipe}
        if getattr(self.config.sets[name], "interpolation_check", False):
            variants[name + AND_BACK] = recipe.model_copy(update={"and_back": True})
        values = 3 * math.prod(recipe.size or [0])
        for each, variant in variants.items():
            place, dumped = (PIXELS, each, scale), variant.model_dump()
            cost = stimuli_cost(recipe.frames, len(recipe.photos), values)
            self._add(
                "stimuli", place, cost, [], {"content": _by_content(dumped, self.study.digests)}, {"recipe": dumped}
            )
            self.widths[place] = {"pixels": values} if values else {}
            self._add_analyses(place, recipe)

        described = {
            "set": name,
            "scale": scale,
            "kind": recipe.kind,
            "condition": recipe.condition,
            "period": recipe.period,
        }
        self.sets.append(described | {"pixels": output_of("stimuli", (PIXELS, name, scale))})

    def _add_analyses(self, place: Place, recipe: Recipe) -> None:
        probe, widths, embeddings = self.config.probe, self.widths[place], [output_of("extract", place)]
        if place[1].endswith(AND_BACK):
            cost = analysis_cost(recipe.frames, [widths[tap] for tap in main_taps(widths)], 2)
            self._add("resampling", place, cost, embeddings, self._split())
            return
        folds = 1 + 7 * len(probe.arcs) + min(len(recipe.photos), probe.photo_folds)
        cost = analysis_cost(recipe.frames, list(widths.values()), folds)
        self._add(
            "probe",
            place,
            cost,
            embeddings,
            {"probe": probe.model_dump(), "seed": self.config.seed, "period": recipe.period},
        )
        if asked := self.config.sets[place[1]].substitution:
            labels = recipe.labels()
            try:
                frames = substitution_frames(labels.angle, labels.photo, random_test_rows(labels.angle, probe), asked)
            except StudyError as error:
                raise StudyError(f"sets.{place[1]}.substitution: {error}") from None
            cost = analysis_cost(recipe.frames, [widths[tap] for tap in main_taps(widths)], 3, held_bytes=250)
            self._add("substitute", place, cost, embeddings, self._split() | {"frames": frames})

    def _split(self) -> dict[str, Any]:
        return {"probe": self.config.probe.model_dump(include={"seed", "test_size", "cv"}), "seed": self.config.seed}

    def _add_model_on_set(self, place: Place, recipe: Recipe) -> None:
        name, set_name, scale = place
        model, checkpoint = self.config.models[name], self.study.checkpoints[name]
        view = checkpoint.view(model, recipe.size)
        whole = view["needs_language"] if view else any(tap.startswith(LANGUAGE_TAP) for tap in model.taps)
        sources = {"trained": name, "pixels": PIXELS}
        if model.untrained is True or set_name in (model.untrained or []):
            sources["untrained"] = UNTRAINED + name
        places = [(source, set_name, scale) for source in sources.values() if source != PIXELS]
        if checked := (PIXELS, set_name + AND_BACK, scale) in self.widths:
            places.append((name, set_name + AND_BACK, scale))
        for each in places:
            self.widths[each] = features_of(view)
            work = {
                "frames": recipe.frames,
                "prompts": recipe.frames * whole,
                "stored": sum(self.widths[each].values()),
            }
            self._add_model_job("extract", each, recipe, whole, work, {"taps": model.taps})
            self._add_analyses(each, recipe)

        result: dict[str, Any] = {"model": name, "set": set_name, "scale": scale, "sources": sources}
        for key, rule in (("embeddings", "extract"), ("probes", "probe"), ("substitution", "substitute")):
            paths = {kind: output_of(rule, (source, set_name, scale)) for kind, source in sources.items()}
            result[key] = {kind: path for kind, path in paths.items() if path in self.jobs}
        back = ("trained", "pixels") if checked else ()
        result["and_back"] = {
            kind: output_of("resampling", (sources[kind], set_name + AND_BACK, scale)) for kind in back
        }
        asks = model.ask != "none" and (model.ask or checkpoint.facts.get("can_answer"))
        if asks and (model.ask_sets is None or set_name in model.ask_sets):
            result["answers"] = self._add_ask(place, recipe)
        if set_name in model.steer:
            result["steering"] = self._add_steering(place, recipe)
        self.results.append(result)

    def _add_model_job(
        self,
        rule: str,
        place: Place,
        recipe: Recipe,
        whole: bool,
        work: dict[str, int],
        settings: dict[str, Any],
        inputs: Sequence[str] = (),
    ) -> str:
        name, untrained = place[0].removeprefix(UNTRAINED), place[0].startswith(UNTRAINED)
        model, checkpoint = self.config.models[name], self.study.checkpoints[name]
        weights = {} if untrained else checkpoint.files(whole)
        setup: dict[str, Any] = model.model_dump(include={"images", "processor", "dtype"}) | {
            "revision": checkpoint.identity(weights),
            "prompt": prompt_for(model, self.config.sets[place[1].removesuffix(AND_BACK)]) if whole else None,
            "quantize": model.quantize if whole and not untrained else None,
            "untrained_seed": self.config.seed if untrained else None,
        }
        if whole and model.system_prompt:
            setup["system_prompt"] = model.system_prompt
        for mark in checkpoint.facts.get("image_marks", []):
            if mark in (setup["prompt"] or ""):
                raise StudyError(
                    f"models.{name}: the prompt for {place[1]} holds {mark}. Remove it; images are added for you."
                )
        where = {"folder": str(checkpoint.folder), "checkpoint": checkpoint.name, "device": self.machine.device}
        cost = model_cost(self.machine, model, checkpoint.facts, checkpoint.view(model, recipe.size), **work)
        inputs = [output_of("stimuli", place), *inputs]
        shown = self.jobs[inputs[0]].arguments["recipe"]
        context = {"setup": setup | where, "batch_size": model.batch_size, "recipe": shown}
        output = self._add(rule, place, cost, inputs, settings | {"setup": setup}, context)
        if not checkpoint.local:
            self.jobs[output].inputs.append(self._add_download(name, weights))
        elif absent := sorted(weights.keys() - checkpoint.digests.keys()):
            raise StudyError(
                f"models.{name}: {checkpoint.folder / absent[0]} is missing. Download it again"
                + (", or set 'ask: none'." if rule == "ask" else ".")
            )
        return output

    def _add_download(self, name: str, weights: dict[str, int]) -> str:
        """One job a checkpoint, for the files that any of its jobs reads."""
        checkpoint = self.study.checkpoints[name]
        output = OUTPUTS["download"].format(checkpoint=checkpoint.slug)
        arguments = {"name": checkpoint.name, "folder": str(checkpoint.folder), "files": {}}
        job = self.jobs.setdefault(output, Job("download", [output], [], arguments, "", name))
        job.arguments["files"] |= weights
        job.fingerprint = fingerprint([checkpoint.identity({}), job.arguments["files"]])
        return output

    def _add_ask(self, place: Place, recipe: Recipe) -> str:
        model, angle = self.config.models[place[0]], recipe.labels().angle
        rows = np.arange(len(angle)) if model.ask == "all" else random_test_rows(angle, self.config.probe)
        start, span = covered_arc(angle)
        covered = [step for step in range(0, 360, CANDIDATE_STEP) if (step - start) % 360 < span]
        candidates = model.candidates or (covered if len(covered) > 2 else sorted(set(angle.tolist()))[:24])
        question = model.model_dump(include={"max_new_tokens", "temperature"})
        question |= {
            "rows": rows.tolist(),
            "candidates": candidates,
            "seed": self.config.seed if model.temperature else 0,
        }
        steps = math.ceil(len(rows) / (model.batch_size or 12)) * (model.max_new_tokens + len(candidates))
        work = {"frames": len(rows), "prompts": len(rows), "steps": steps}
        return self._add_model_job("ask", place, recipe, True, work, {"question": question})

    def _add_steering(self, place: Place, recipe: Recipe) -> str:
        steering, folds = self.config.steering, self.config.probe.photo_folds
        cost = analysis_cost(
            recipe.frames, [self.widths[place].get(steering.tap, 0)], 2 * folds, held_bytes=100 + 30 * folds
        )
        settings: dict[str, Any] = self._split() | {"tap": steering.tap, "pairs": steering.pairs}
        settings["probe"]["photo_folds"] = folds
        directions = self._add("directions", place, cost, [output_of("extract", place)], settings)
        passes = steering.pairs * (3 + steering.random_steps)
        work = {"frames": 3 * steering.pairs, "prompts": passes, "steps": 2 * passes}
        settings = {"tap": steering.tap, "random_steps": steering.random_steps, "seed": self.config.seed}
        return self._add_model_job("steer", place, recipe, True, work, settings, [directions])

    def _add_transfer(self, result: dict[str, Any]) -> None:
        name, train, scale = result["model"], result["set"], result["scale"]
        named = sorted({test for pair in self.config.transfer if pair.train == train for test in pair.test})
        recipes = self.study.recipes
        for test in named:
            if not recipes[train].keys() & recipes[test].keys():
                raise StudyError(f"transfer: {train} and {test} share no scale. Give them one.")
        tests = [test for test in named if (name, test, scale) in self.widths and test != train]
        for test in tests:
            self._check_pair(name, (train, recipes[train][scale]), (test, recipes[test][scale]))
        result["transfer"] = {}
        for kind, source in result["sources"].items() if tests else ():
            place = (source, train, scale)
            # A control is left out where it was not computed, or where its frames differ in size.
            alike = [test for test in named if test != train and self.widths.get((source, test, scale)) is not None]
            alike = [
                test for test in alike if source != PIXELS or recipes[test][scale].size == recipes[train][scale].size
            ]
            widths = [self.widths[place][tap] for tap in main_taps(self.widths[place])]
            cost = analysis_cost(recipes[train][scale].frames, widths, 3 + len(alike), held_bytes=120)
            inputs = [output_of("extract", (source, each, scale)) for each in (train, *alike)]
            result["transfer"][kind] = self._add(
                "transfer",
                place,
                cost,
                inputs,
                self._split() | {"sets": [train, *alike], "period": recipes[train][scale].period},
            )

    def _check_pair(self, name: str, train: tuple[str, Recipe], test: tuple[str, Recipe]) -> None:
        views = [
            self.study.checkpoints[name].view(self.config.models[name], recipe.size) for _, recipe in (train, test)
        ]
        for tap in main_taps(views[0]["shapes"]) if views[0] and views[1] else ():
            first, second = (" × ".join(map(str, view["shapes"][tap])) for view in views if view)
            if first != second:
                raise StudyError(
                    f"transfer: {name}'s features at '{tap}' have the shape {first} on {train[0]} and {second} on "
                    f"{test[0]}, since the frames' sizes are {train[1].size} and {test[1].size}. Give both sets "
                    "one 'size'."
                )
        angle = train[1].labels().angle
        if not len(unseen_rows(np.delete(angle, random_test_rows(angle, self.config.probe)), test[1].labels().angle)):
            raise StudyError(f"transfer: {train[0]} trains on every angle of {test[0]}. Give both the same 'angles'.")

    def _add_summaries(self) -> None:
        inputs = [path for path, job in self.jobs.items() if job.rule not in ("download", "directions")]
        rows = sum(job.cost.frames * len(job.arguments.get("taps", "")) for job in self.jobs.values())
        cost = Cost(seconds=5 + rows / 3000, memory_mb=1500 + rows / 30)
        settings = {
            "results": self.results,
            "sets": self.sets,
            "probe": self.config.probe.model_dump(),
            "seed": self.config.seed,
        }
        tables = self._add("tables", ("", "", ""), cost, sorted(inputs), settings)
        self.jobs[tables].outputs = TABLE_FILES
        cost = Cost(seconds=5 + 2 * len(self.results), threads=4, memory_mb=3000 + rows / 30)
        settings = {"config": canonical(self.config.model_dump(exclude_defaults=False)), "sets": self.sets}
        self.jobs[self._add("report", ("", "", ""), cost, [tables], settings)].outputs.append(FIGURES)
        self.jobs[OUTPUTS["report"]].inputs = TABLE_FILES


def _by_content(value: Any, digests: dict[str, str]) -> Any:
    """With each picture's digest in place of its path, so that moving or touching a file reruns nothing."""
    if isinstance(value, dict):
        return {key: _by_content(item, digests) for key, item in value.items()}
    if isinstance(value, list):
        return [_by_content(item, digests) for item in value]
    return digests.get(value, value) if isinstance(value, str) else value
