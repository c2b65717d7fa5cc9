"""The jobs that store and describe a set's frames."""

from pathlib import Path
from typing import Self

import numpy as np

from orientprobe.core.angles import on_circle
from orientprobe.jobs.analysis import Analysis
from orientprobe.jobs.costs import stimuli_cost
from orientprobe.jobs.place import Place
from orientprobe.jobs.plan import Plan, Stage
from orientprobe.jobs.source import Source
from orientprobe.jobs.specs import EmbeddingsSpec, FrameSpec
from orientprobe.probing.protocol import protocol_for
from orientprobe.probing.splits import arc_folds
from orientprobe.stages.join import add_source
from orientprobe.stages.pixels.run import write_frames
from orientprobe.stimuli.recipe import Recipe
from orientprobe.stimuli.shards import shards
from orientprobe.storage.embeddings import Embeddings
from orientprobe.storage.results import Result


class StorePixels(FrameSpec, EmbeddingsSpec):
    rule = "stimuli"
    small: bool = False

    def run(self, results: Path, output: Path) -> None:
        write_frames(self.recipe, output, self.store_key, self.small)


class Arc(Result):
    split: str
    fold: int
    start: float
    stop: float
    n_test: int


class SetDescription(Result):
    kind: str
    condition: str
    period: int | None
    photos: int
    groups: int  # of photos that are held out together
    frames: int
    width: int
    height: int
    ambiguous_frames: int  # identical to a frame with another label
    arcs: list[Arc]


class DescribeSet(Analysis):
    rule = "describe_set"
    is_about_set = True
    arcs: list[float]
    kind: str
    condition: str
    period: int | None
    size: tuple[int, int]
    groups: int

    @classmethod
    def for_source(cls, source: Source, plan: Plan) -> Self | None:
        if source.place.role != "pixels" or source.place.turned_back:
            return None
        recipe = source.recipe
        return cls(
            features=source.stored,
            arcs=source.protocol.arcs,
            kind=recipe.kind,
            condition=recipe.condition,
            period=recipe.period,
            size=recipe.size or (0, 0),
            groups=len({photo.group for photo in recipe.photos}),
        )

    def analyse(self, embeddings: Embeddings, results: Path) -> SetDescription:
        labels = embeddings.labels
        same_as = embeddings.same_as
        circle = on_circle(embeddings.labels.angle)
        return SetDescription(
            kind=self.kind,
            condition=self.condition,
            period=self.period,
            photos=len(set(labels.photo)),
            groups=self.groups,
            frames=len(circle),
            width=self.size[0],
            height=self.size[1],
            ambiguous_frames=int(np.isin(same_as, same_as[circle != circle[same_as]]).sum()),
            arcs=[
                Arc(split=fold.split, fold=fold.number, start=fold.arc[0], stop=fold.arc[1], n_test=len(fold.test))
                for width in self.arcs
                for fold in arc_folds(labels.angle, labels.photo, width)
                if fold.arc
            ],
        )


def plan_pixels(plan: Plan) -> None:
    for name, recipes in plan.survey.recipes.items():
        for scale, recipe in recipes.items():
            _add_set(plan, Place(role="pixels", model="", set=name, scale=scale), recipe)
    DescribeSet.add_to(plan)


def _add_set(plan: Plan, place: Place, recipe: Recipe) -> None:
    protocol = protocol_for(plan.config, place.set, recipe)
    small = "flat" not in protocol.poolings
    variants = {place: shards(recipe) if small else [recipe]}
    if getattr(plan.config.sets[place.set], "interpolation_check", False):
        variants[place.but(turned_back=True)] = [shard.but(and_back=True) for shard in variants[place]]
    plan.shards |= variants
    shapes = {"pixels": [recipe.size[1], recipe.size[0], 3]} if recipe.size else {}
    for each, recipes in variants.items():
        parts = [
            StorePixels(place=each, recipe=shard, small=small, cost=stimuli_cost(shard, small)) for shard in recipes
        ]
        add_source(plan, parts, protocol, shapes)


STAGE = Stage(order=10, jobs=[StorePixels, DescribeSet], plan=plan_pixels)
