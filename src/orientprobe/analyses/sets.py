"""What the tables say of a set itself."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import numpy as np

from orientprobe.analyses.base import Analysis, Row, Source, Sources
from orientprobe.config.study import Study
from orientprobe.core.angles import on_circle
from orientprobe.probing.splits import arc_folds
from orientprobe.specs import Role
from orientprobe.storage.embeddings import Embeddings
from orientprobe.storage.results import Result


class Arc(Result):
    split: str
    fold: int
    start: float
    stop: float
    n_test: int


class SetDescription(Result):
    set: str
    scale: str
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
    result = SetDescription
    tables = {
        "sets": "set scale kind condition photos frames width height period ambiguous_frames groups",
        "arcs": "set scale split fold start stop n_test",
    }
    about_sets = True
    arcs: list[float]
    kind: str
    condition: str
    period: int | None
    size: tuple[int, int]
    groups: int

    @classmethod
    def plan(cls, source: Source, sources: Sources, config: Study) -> Self | None:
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

    def run(self, embeddings: Embeddings, results: Path) -> SetDescription:
        labels = embeddings.labels
        same_as = embeddings.same_as
        circle = on_circle(embeddings.labels.angle)
        return SetDescription(
            set=self.features.place.set,
            scale=self.features.place.scale,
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

    @classmethod
    def rows(cls, place: Mapping[str, str], found: Mapping[Role, SetDescription], seed: int) -> Iterator[Row]:
        yield "sets", dict(found["pixels"])
        for arc in found["pixels"].arcs:
            yield "arcs", {**place, **dict(arc)}
