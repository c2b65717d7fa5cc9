"""What an analysis is. docs/architecture.md walks through adding one."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from orientprobe.config.study import ProbeSettings, Study
from orientprobe.config.taps import grid_side, main_pooling, main_taps
from orientprobe.probing.protocol import Protocol
from orientprobe.specs import Place, Role, Spec, Stored
from orientprobe.stimuli.groups import FindScenes
from orientprobe.stimuli.recipe import Recipe
from orientprobe.storage.embeddings import THUMBNAIL_SIDE, Embeddings
from orientprobe.storage.results import Result

PLACE = "model set scale"  # the columns that most tables start with
Row = tuple[str, Mapping[str, Any]]  # a table's name, and one row of it or, where values are arrays, several


@dataclass(frozen=True)
class Source:
    """An embeddings file, as it is known before any job runs."""

    stored: Stored
    recipe: Recipe
    protocol: Protocol
    find_scenes: FindScenes
    shapes: Mapping[str, list[int]]  # of a frame at each tap. Empty in a dry run that lacks the checkpoint
    images: int = 1

    @property
    def place(self) -> Place:
        return self.stored.place

    @property
    def pooling(self) -> str:
        return main_pooling(self.protocol.poolings)

    def width(self, tap: str, pooling: str) -> int:
        shape = self.shapes[tap]
        if pooling == "flat":
            return math.prod(shape)
        if self.place.role == "pixels":
            return 3 * THUMBNAIL_SIDE**2
        if len(shape) == 1 or pooling == "mean":
            return shape[-1]
        return shape[-1] * self.images * grid_side(pooling) ** 2

    @property
    def main_widths(self) -> list[int]:
        return [self.width(tap, self.pooling) for tap in main_taps(self.shapes)]


Sources = Mapping[Place, Source]


class Analysis(Spec):
    """The spec of one analysis of one embeddings file. Its fields are all the settings that `run` may use."""

    result: ClassVar[type[Result]]
    tables: ClassVar[dict[str, str]] = {}  # each table's name, and its columns
    about_sets: ClassVar[bool] = False  # whether its rows come once for each set, and not for each model on it
    features: Stored

    @classmethod
    def plan(cls, source: Source, sources: Sources, config: Study) -> Self | None:
        """The job for this source, if the study calls for one."""
        raise NotImplementedError

    def run(self, embeddings: Embeddings, results: Path) -> Result:
        raise NotImplementedError

    @classmethod
    def rows(cls, place: Mapping[str, str], found: Mapping[Role, Any], seed: int) -> Iterator[Row]:
        """From the results for a model on a set, and for its controls."""
        return iter(())

    @property
    def inputs(self) -> list[Stored]:
        return [self.features]

    @property
    def path(self) -> str:
        return f"work/{self.rule}/{self.features.place.stem}.{self.features.key}.{self.key}.json"

    @property
    def owner(self) -> str:
        return self.features.place.model


def open_stored(stored: Stored, results: Path) -> Embeddings:
    return Embeddings(results / stored.path, stamps=[stored.key, stored.released_key or stored.key])


def paper_split(settings: ProbeSettings) -> ProbeSettings:
    """Only the settings that the paper's split depends on, so that the others rerun nothing."""
    return ProbeSettings(seed=settings.seed, test_size=settings.test_size, cv=settings.cv)


def tap_for(role: Role, tap: str) -> str:
    """The pixels stand beside every tap."""
    return "pixels" if role == "pixels" else tap
