"""What the tables and the report say of a set itself, so that neither needs its frames."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from orientprobe.analyses.base import Analysis, Row, Source, Sources
from orientprobe.angles import on_circle
from orientprobe.config import Probe, Study
from orientprobe.probing.splits import all_folds
from orientprobe.specs import Role
from orientprobe.storage.embeddings import Embeddings
from orientprobe.storage.results import Result

SAMPLES, SAMPLE_SIDE = 12, 256


class Sample(Result):
    angle: float
    webp: bytes

    @classmethod
    def of(cls, picture: np.ndarray, angle: float) -> Self:
        small, buffer = Image.fromarray(picture), io.BytesIO()
        small.thumbnail((SAMPLE_SIDE, SAMPLE_SIDE))
        small.save(buffer, "WEBP", quality=90, method=0)
        return cls(angle=angle, webp=buffer.getvalue())

    def image(self) -> Image.Image:
        return Image.open(io.BytesIO(self.webp))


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
    frames: int
    width: int
    height: int
    ambiguous_frames: int  # identical to a frame with another label
    arcs: list[Arc]
    samples: list[Sample]


class DescribeSet(Analysis):
    rule = "describe_set"
    result = SetDescription
    tables = {
        "sets": "set scale kind condition photos frames width height period ambiguous_frames",
        "arcs": "set scale split fold start stop n_test",
    }
    about_sets = True
    settings: Probe
    kind: str
    condition: str
    period: int | None

    @classmethod
    def plan(cls, source: Source, sources: Sources, config: Study) -> Self | None:
        if source.place.role != "pixels" or source.place.turned_back:
            return None
        recipe, settings = source.recipe, Probe(arcs=config.probe.arcs)
        return cls(
            features=source.stored,
            settings=settings,
            kind=recipe.kind,
            condition=recipe.condition,
            period=recipe.period,
        )

    def run(self, embeddings: Embeddings, results: Path) -> SetDescription:
        labels, same_as, shape = embeddings.labels, embeddings.same_as, embeddings.shapes["pixels"]
        circle, photos = on_circle(labels.angle), len(set(labels.photo))
        return SetDescription(
            set=self.features.place.set,
            scale=self.features.place.scale,
            kind=self.kind,
            condition=self.condition,
            period=self.period,
            photos=photos,
            frames=len(circle),
            width=shape[1],
            height=shape[0],
            ambiguous_frames=int(np.isin(same_as, same_as[circle != circle[same_as]]).sum()),
            arcs=[
                Arc(split=fold.split, fold=fold.number, start=fold.arc[0], stop=fold.arc[1], n_test=len(fold.test))
                for fold in all_folds(labels.angle, labels.photo, self.settings)
                if fold.arc
            ],
            samples=[
                Sample.of(embeddings.features["pixels"].read(slice(row, row + 1)).reshape(shape), labels.angle[row])
                for row in sample_rows(len(circle), photos)
            ],
        )

    @classmethod
    def rows(cls, place: Mapping[str, str], found: Mapping[Role, SetDescription], seed: int) -> Iterator[Row]:
        yield "sets", dict(found["pixels"])
        for arc in found["pixels"].arcs:
            yield "arcs", {**place, **dict(arc)}


def sample_rows(frames: int, photos: int) -> list[int]:
    steps = np.arange(count := min(SAMPLES, frames))
    rows = steps * frames // count
    if photos >= count:  # step through the photos and the angles together
        each = frames // photos
        rows = rows // each * each + steps * each // count
    return rows.clip(max=frames - 1).tolist()
