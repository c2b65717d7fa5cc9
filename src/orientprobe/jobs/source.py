"""An embeddings file, as it is known before any job runs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orientprobe.config.taps import grid_side, main_pooling, main_taps
from orientprobe.jobs.place import Place, Stored
from orientprobe.probing.protocol import Protocol
from orientprobe.stimuli.recipe import Recipe
from orientprobe.storage.embeddings import THUMBNAIL_SIDE


@dataclass(frozen=True)
class Source:
    stored: Stored
    recipe: Recipe
    protocol: Protocol
    shards: Sequence[Stored]  # the files that it is made of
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
