"""The specs that a study implies. A spec holds its own slice of the config, and nothing else."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, TypeVar

import numpy as np

from orientprobe.analyses import all_analyses
from orientprobe.analyses.base import Analysis, Source
from orientprobe.config.limits import MAX_FLAT_FRAMES, MAX_POOLED_WIDTH
from orientprobe.config.taps import LANGUAGE_TAP, grid_side
from orientprobe.core.errors import StudyError
from orientprobe.costs import Machine, Work, model_cost, stimuli_cost, value_bytes
from orientprobe.language_specs import OnTokens
from orientprobe.model_specs import Download, Extract, FrameSpec, Join, Pixels
from orientprobe.models.facts import Shapes
from orientprobe.models.setup import Setup
from orientprobe.probing.protocol import Protocol, protocol_for
from orientprobe.specs import Cost, Place, Spec, Stored
from orientprobe.stimuli.recipe import Recipe
from orientprobe.stimuli.shards import joined, shards
from orientprobe.study.imports import plan_import
from orientprobe.study.language_jobs import LanguageJobs
from orientprobe.study.prompts import prompt_for
from orientprobe.study.survey import SurveyedStudy
from orientprobe.study.whole_model_jobs import plan_ask, plan_steering

SomeSpec = TypeVar("SomeSpec", bound=Spec)


class Jobs:
    def __init__(
        self, study: SurveyedStudy, machine: Machine, dtypes: Mapping[str, str], released_keys: Mapping[str, str]
    ) -> None:
        self.study, self.config, self.machine = study, study.config, machine
        self.dtypes, self.released_keys = dtypes, released_keys
        self.specs: dict[str, Spec] = {}  # by key
        self.at: dict[tuple[str, Place], Spec] = {}  # by rule and place
        self.on_tokens: dict[Place, list[OnTokens]] = {}
        self.sources: dict[Place, Source] = {}
        self.protocols: dict[str, Protocol] = {}  # by set
        self.shards: dict[Place, list[Recipe]] = {}  # by the place of the pixels
        self._check_transfers()
        for name, recipes in study.recipes.items():
            for scale, recipe in recipes.items():
                self._add_pixels(Place(role="pixels", model="", set=name, scale=scale), recipe)
        # As many extractions as could run side by side.
        self.machine = replace(machine, model_jobs=machine.model_jobs * max(map(len, self.shards.values())))
        cases = [
            place for model in sorted(self.config.models) for place in self._places(model, self.config.sets_of(model))
        ]
        for place in cases:
            self._add_extractions(place)
        for model, files in self.config.features.items():
            for place in self._places(model, files):
                spec = plan_import(study, place, self.recipe(place))
                self._add_source([spec], {"encoder": [spec.width]})
        for source in self.sources.values():
            self._add_analyses(source)
        for place in cases:
            for answering in filter(None, [plan_ask(self, place), plan_steering(self, place)]):
                self._add(answering, place)
            self._add_choices(place)

    def _places(self, model: str, sets: Iterable[str]) -> list[Place]:
        return [
            Place(role="trained", model=model, set=name, scale=scale)
            for name in sets
            for scale in self.study.recipes[name]
        ]

    def _add(self, spec: SomeSpec, place: Place | None = None) -> SomeSpec:
        self.specs.setdefault(spec.key, spec)
        if place:
            self.at[spec.rule, place] = spec
        return spec

    def _add_source(self, parts: Sequence[FrameSpec], shapes: Mapping[str, list[int]], images: int = 1) -> None:
        place, recipe = parts[0].place, parts[0].recipe
        stored = [
            Stored(place=place, key=each.key, released_key=self.released_keys.get(each.key, "")) for each in parts
        ]
        for part in parts:
            self._add(part, place)
        if len(parts) > 1:
            recipe = joined([part.recipe for part in parts])
            join = self._add(Join(place=place, parts=stored, cost=Cost(memory_mb=1000 + recipe.frames / 1000)), place)
            del self.at[parts[0].rule, place]
            stored = [Stored(place=place, key=join.key)]
        protocol = self.protocols[place.set]
        self.sources[place] = Source(stored[0], recipe, protocol, self.study.scenes.numbers, shapes, images)

    def _check_transfers(self) -> None:
        for pair in self.config.transfer:
            for test in pair.test:
                if not self.study.recipes[pair.train].keys() & self.study.recipes[test].keys():
                    raise StudyError(f"transfer: {pair.train} and {test} share no scale. Give them one.")

    def _add_pixels(self, place: Place, recipe: Recipe) -> None:
        protocol = self.protocols[place.set] = protocol_for(self.config, place.set, recipe)
        small = "flat" not in protocol.poolings
        variants = {place: shards(recipe) if small else [recipe]}
        if getattr(self.config.sets[place.set], "interpolation_check", False):
            variants[place.but(turned_back=True)] = [shard.but(and_back=True) for shard in variants[place]]
        self.shards |= variants
        shapes = {"pixels": [recipe.size[1], recipe.size[0], 3]} if recipe.size else {}
        for each, recipes in variants.items():
            parts = [
                Pixels(place=each, recipe=shard, small=small, cost=stimuli_cost(shard, small)) for shard in recipes
            ]
            self._add_source(parts, shapes)

    def recipe(self, place: Place) -> Recipe:
        return self.sources[place.control("pixels")].recipe

    def _extraction_needs_language(self, place: Place) -> bool:
        model = self.config.models[place.model]
        shapes = self.study.checkpoints[place.model].shapes(model, self.recipe(place).size)
        return shapes.needs_language if shapes else any(tap.startswith(LANGUAGE_TAP) for tap in model.taps)

    def _add_extractions(self, trained: Place) -> None:
        model, protocol = self.config.models[trained.model], self.protocols[trained.set]
        shapes = self.study.checkpoints[trained.model].shapes(model, self.recipe(trained).size)
        places, back = [trained], trained.but(turned_back=True)
        if model.untrained is True or trained.set in (model.untrained or []):
            places.append(trained.control("untrained"))
        if back.control("pixels") in self.sources:
            places.append(back)
        whole = self._extraction_needs_language(trained)
        pixels = self.sources[trained.control("pixels")]
        planned = replace(pixels, stored=Stored(place=trained, key=""), images=model.images)
        frame_bytes = self._frame_bytes(planned, shapes) if shapes else 0
        for place in places:
            parts, keeps_tokens = [], place == trained and trained.set in model.choose
            stored = frame_bytes + (self._token_bytes(trained, shapes) if keeps_tokens and shapes else 0)
            for shard in self.shards[place.control("pixels")]:
                work = Work(shard.frames, prompts=shard.frames if whole else 0, frame_bytes=stored)
                fields = self.model_fields(place, work, shard)
                parts.append(Extract(taps=model.taps, poolings=protocol.stored, keeps_tokens=keeps_tokens, **fields))
            self._add_source(parts, shapes.shapes if shapes else {}, model.images)

    def _frame_bytes(self, source: Source, shapes: Shapes) -> int:
        """Refuses poolings that the features cannot have."""
        source, name, total = replace(source, shapes=shapes.shapes), source.place.model, 0
        for tap, pooling in product(shapes.shapes, source.protocol.stored):
            width = source.width(tap, pooling)
            if grid_side(pooling) and tap in shapes.gridless:
                raise StudyError(
                    f"models.{name}: the tokens at '{tap}' have no known place in the frame, so '{pooling}' cannot "
                    "pool them. Choose another tap, or set 'pooling: [mean]' under 'probe'."
                )
            if width > MAX_POOLED_WIDTH and source.recipe.frames > MAX_FLAT_FRAMES:
                raise StudyError(
                    f"models.{name}: '{pooling}' at '{tap}' has {width:,} features, past the limit of "
                    f"{MAX_POOLED_WIDTH:,} for more than {MAX_FLAT_FRAMES:,} frames. Use 'mean', or a coarser grid."
                )
            total += width * value_bytes(self.dtypes[name] if pooling == "flat" else "float32")
        return total

    def _token_bytes(self, place: Place, shapes: Shapes) -> int:
        facts = self.study.checkpoints[place.model].facts
        assert facts
        return shapes.prompt_tokens * facts.language_width * value_bytes(self.dtypes[place.model])

    def _add_analyses(self, source: Source) -> None:
        for analysis in all_analyses().values():
            if spec := analysis.plan(source, self.sources, self.config):
                self._add(self._fitted_to_machine(spec), source.place)

    def _fitted_to_machine(self, spec: Analysis) -> Analysis:
        if not self.machine.gives_one_core(spec.cost):
            return spec
        return spec.but(
            cost=spec.cost.model_copy(update={"threads": 1, "seconds": spec.cost.seconds * spec.cost.threads})
        )

    def model_fields(
        self, place: Place, work: Work, shard: Recipe | None = None, prompt: str | None = None
    ) -> dict[str, Any]:
        """What the specs of all model jobs have. A job with prompts of its own gives an empty one."""
        name, untrained, whole = place.model, place.role == "untrained", work.prompts > 0
        model = self.config.models[name]
        checkpoint = self.study.checkpoints[name]
        recipe = shard or self.recipe(place)
        fine_tune = self.study.fine_tunes[name]
        reads_all = (whole or fine_tune is not None) and not untrained  # an adapter is merged into the whole model
        weights = [] if untrained else checkpoint.weight_files(reads_all)
        prompt = prompt_for(model, self.config.sets[place.set]) if prompt is None else prompt
        setup = Setup(
            folder=str(checkpoint.folder),
            checkpoint=checkpoint.name,
            revision=checkpoint.identity(weights),
            local_files=checkpoint.files_read(weights),
            images=model.images,
            prompt=prompt if whole else None,
            system_prompt=model.system_prompt if whole else None,
            processor=model.processor,
            dtype=self.dtypes[name],
            device=self.machine.device,
            quantize=model.quantize if whole and not untrained else None,
            untrained_seed=self.config.seed if untrained else None,
            adapter=self.study.adapters[name].file if name in self.study.adapters and whole and not untrained else None,
            fine_tune=fine_tune,
        )
        self.refuse_image_marks(place, f"{setup.prompt} {setup.system_prompt}")
        if checkpoint.local and (absent := sorted(set(weights) - checkpoint.local_files.keys())):
            other_fix = "" if self._extraction_needs_language(place) else ", or set 'ask: none'"
            raise StudyError(
                f"models.{name}: {checkpoint.folder / absent[0]} is missing. Download it again{other_fix}."
            )
        shapes = checkpoint.shapes(model, recipe.size)
        return {
            "place": place,
            "recipe": recipe,
            "setup": setup,
            "batch_size": model.batch_size,
            "downloads": [] if checkpoint.local else self._add_downloads(name, reads_all),
            "cost": model_cost(
                self.machine, name, setup.dtype, checkpoint.facts, shapes, recipe, replace(work, merges=bool(fine_tune))
            ),
        }

    def refuse_image_marks(self, place: Place, text: str) -> None:
        facts = self.study.checkpoints[place.model].facts
        for mark in facts.image_marks if facts else ():
            if mark in text:
                raise StudyError(
                    f"models.{place.model}: a prompt for {place.set} holds {mark}. Remove it; images are added for you."
                )

    def unseen_rows(self, place: Place, rows: np.ndarray) -> np.ndarray:
        """Without those of the groups that the model's adapter has learned from."""
        if not (adapter := self.study.adapters.get(place.model)):
            return rows
        if not len(unseen := rows[~adapter.has_seen(self.recipe(place))[rows]]):
            raise StudyError(
                f"models.{place.model}: its adapter has learned from every photo of {place.set} that it would be asked "
                "about. Give it other photos, or the 'probe' settings that the repair had."
            )
        return unseen

    def _add_choices(self, place: Place) -> None:
        if place.set in self.config.models[place.model].choose:
            try:
                self.on_tokens[place] = [self._add(spec) for spec in LanguageJobs(self, place).specs()]
            except StudyError as error:
                owner = f"models.{place.model}: "
                raise StudyError(owner + str(error).removeprefix(owner)) from None

    def _add_downloads(self, name: str, whole: bool) -> list[str]:
        """Those of the vision side and the language model whose files are not in the hub's cache."""
        checkpoint = self.study.checkpoints[name]
        parts = {"vision": checkpoint.weight_files(whole=False)}
        if whole and (rest := sorted(set(checkpoint.weight_files(whole=True)) - set(parts["vision"]))):
            parts["language"] = rest
        sizes, paths = checkpoint.facts.files if checkpoint.facts else {}, []
        for part, files in parts.items():
            absent = [file for file in files if not (checkpoint.folder / file).exists()]
            download = Download(
                checkpoint=checkpoint.name,
                revision=checkpoint.identity([]),
                part=part,
                model=name,
                folder=str(checkpoint.folder),
                files=files,
                cost=Cost(download=sum(sizes[file] for file in absent), known=bool(sizes)),
            )
            self._add(download)
            if absent or not (checkpoint.folder / "config.json").exists():
                paths.append(download.path)
        return paths
