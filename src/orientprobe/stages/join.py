"""One embeddings file for the shards of a large set. It holds their names, so it is made again whenever they are."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from orientprobe.core.specs import Cost, Spec
from orientprobe.jobs.place import NOWHERE, Stored
from orientprobe.jobs.plan import Plan, Stage
from orientprobe.jobs.source import Source
from orientprobe.jobs.specs import EmbeddingsSpec, FrameSpec
from orientprobe.probing.protocol import Protocol
from orientprobe.stimuli.shards import joined
from orientprobe.storage.joining import join


class Join(EmbeddingsSpec):
    rule = "join"
    initial = "j"
    is_stored = False
    parts: list[Stored]

    def run(self, results: Path, output: Path) -> None:
        join([part.open(results) for part in self.parts], output, self.store_key)

    def anonymous(self, store_keys: Mapping[str, str]) -> Self:
        return self.but(place=NOWHERE, parts=[part.anonymous(store_keys) for part in self.parts])

    @property
    def needs(self) -> list[str]:
        return [part.path for part in self.parts]


def add_source(
    plan: Plan, parts: Sequence[FrameSpec], protocol: Protocol, shapes: Mapping[str, list[int]], images: int = 1
) -> None:
    """Adds the job for each shard and, if there are several, the one that joins them."""
    place, recipe = parts[0].place, joined([part.recipe for part in parts])
    shards = [Stored(place=place, key=part.key) for part in parts]
    whole: Spec = parts[0]
    if len(parts) > 1:
        for part in parts:
            plan.add(part)
        whole = Join(place=place, parts=shards, cost=Cost(memory_mb=1000 + recipe.frames / 1000))
    plan.add(whole, place)
    plan.sources[place] = Source(Stored(place=place, key=whole.key), recipe, protocol, shards, shapes, images)


STAGE = Stage(order=0, jobs=[Join], plan=lambda plan: None)  # other stages plan it, through `add_source`
