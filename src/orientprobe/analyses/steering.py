"""The steps that steering takes, from probes that never saw the steered frames, and the table of their effects."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import numpy as np

from orientprobe.analyses.base import PLACE, Analysis, Row, Source, Sources, paper_split
from orientprobe.analyses.probe import probe_path
from orientprobe.analyses.probe_tables import Probed
from orientprobe.config.study import ProbeSettings, Study
from orientprobe.core.keys import Unkeyed
from orientprobe.costs import analysis_cost
from orientprobe.probing.splits import numbered, photo_folds, random_fold
from orientprobe.probing.steering import Steered, SteeredPair, Steps, steering_effect, steering_plan
from orientprobe.storage.embeddings import Embeddings

TABLES = {
    "steering": f"{PLACE} tap n_pairs swap swap_ci_low swap_ci_high probe random beyond_random_ci_low "
    "beyond_random_ci_high probe_share random_share verdict units",
    "steering_pairs": f"{PLACE} photo angle other_angle log_odds swap probe random step_norm",
}


class Directions(Analysis):
    rule = "directions"
    result = Steps
    settings: ProbeSettings
    seed: int
    tap: str
    pairs: int
    probes: Unkeyed[str]
    groups: dict[str, str] = {}

    @property
    def borrowed(self) -> str:
        return self.probes

    @classmethod
    def plan(cls, source: Source, sources: Sources, config: Study) -> Self | None:
        place, steering, folds = source.place, config.steering, config.probe.photo_folds
        model = config.models.get(place.model)
        if place.role != "trained" or place.turned_back or not (model and place.set in model.steer):
            return None
        width = source.width(steering.tap, "flat") if source.shapes else 0
        return cls(
            features=source.stored,
            settings=paper_split(config.probe).model_copy(update={"photo_folds": folds}),
            seed=config.seed,
            tap=steering.tap,
            pairs=steering.pairs,
            probes=probe_path(source, sources, config),
            groups=source.recipe.groups(),
            cost=analysis_cost(source.recipe.frames, [width], 2 * folds, held_bytes=100 + 80 * folds),
        )

    def run(self, embeddings: Embeddings, results: Path) -> Steps:
        labels, features = embeddings.labels, embeddings.features[self.tap]
        folds = photo_folds(labels.angle, numbered(labels.photo, self.groups).group, self.settings)
        probes = Probed.load(results / self.probes).solved(
            self.tap, folds or [random_fold(labels.angle, labels.photo, self.settings)]
        )
        return steering_plan(features, labels, probes, self.pairs, self.seed)


def steering_rows(place: Mapping[str, str], steered: Steered, seed: int) -> Iterator[Row]:
    pairs = {name: np.array([getattr(pair, name) for pair in steered.pairs]) for name in SteeredPair.model_fields}
    units = pairs["photo"] if len(set(pairs["photo"])) > 1 else np.arange(len(steered.pairs))
    effect = steering_effect(pairs["probe"], pairs["random"], pairs["swap"], units, seed)
    yield "steering_pairs", {**place, **pairs}
    yield "steering", {**place, "tap": steered.tap, **effect}
