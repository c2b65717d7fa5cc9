"""The probes of every tap, pooling and split."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any, Self

import numpy as np

from orientprobe.analyses.base import Analysis, Row, Source, Sources
from orientprobe.analyses.probe_tables import TABLES, Probed, Scores, Solution, probe_rows
from orientprobe.config.study import Study
from orientprobe.config.taps import grid_side, main_pooling, main_taps
from orientprobe.core.angles import wrap
from orientprobe.core.progress import counted
from orientprobe.costs import probe_cost
from orientprobe.probing.controls import nearest_frame
from orientprobe.probing.fitted import Probe
from orientprobe.probing.periodic import periodic_errors
from orientprobe.probing.probe import fit_folds
from orientprobe.probing.protocol import Protocol
from orientprobe.probing.readouts import learning_curve, reading_map, with_second_harmonic
from orientprobe.probing.splits import Fold, all_folds, numbered
from orientprobe.specs import Role
from orientprobe.storage.embeddings import Embeddings, stored_name


def fit_splits(features: Any, angle: np.ndarray, folds: list[Fold], shuffles: int, seed: int) -> dict[str, list[Probe]]:
    probes = fit_folds(features, angle, folds, shuffles, seed)
    return {split: list(group) for split, group in groupby(probes, key=lambda probe: probe.fold.split)}


def scores_of(folds: list[Probe], angle: np.ndarray) -> Scores:
    return Scores(
        n_train=round(np.mean([len(probe.fold.train) for probe in folds])),
        alpha_sin=np.median([probe.alpha_sin for probe in folds]),
        alpha_cos=np.median([probe.alpha_cos for probe in folds]),
        row=np.concatenate([probe.fold.test for probe in folds]),
        fold=np.concatenate([np.full(len(probe.fold.test), probe.fold.number, np.int16) for probe in folds]),
        points=np.concatenate([probe.points for probe in folds]),
        harmonic=np.concatenate([with_second_harmonic(probe.points, probe.doubled) for probe in folds]),
        nearest=np.concatenate([nearest_frame(angle, probe) for probe in folds]),
        shuffled_error=np.concatenate(
            [np.abs(wrap(probe.shuffled - angle[probe.fold.test])).mean(axis=0) for probe in folds]
        ),
    )


class ProbeAnalysis(Analysis):
    rule = "probe"
    version = 2
    result = Probed
    tables = TABLES
    settings: Protocol
    seed: int
    period: int | None
    groups: dict[str, str] = {}

    @classmethod
    def plan(cls, source: Source, sources: Sources, config: Study) -> Self | None:
        if source.place.turned_back:
            return None
        recipe, settings = source.recipe, source.protocol
        folds = settings.by_angle + 7 * len(settings.arcs) + min(len(recipe.photos), settings.photo_folds)
        widths = [source.width(tap, pooling) for tap in source.shapes for pooling in settings.poolings]
        return cls(
            features=source.stored,
            settings=settings,
            seed=config.seed,
            period=recipe.period,
            groups=recipe.groups(),
            cost=probe_cost(recipe.frames, widths, folds, settings.many_photos, settings.shuffles),
        )

    def run(self, embeddings: Embeddings, results: Path) -> Probed:
        angle = embeddings.labels.angle
        numbering = numbered(embeddings.labels.photo, self.groups)
        folds = all_folds(angle, numbering.photo, self.settings, numbering.group)
        scores: dict[str, dict[str, dict[str, Scores]]] = {}
        poolings = sorted(self.settings.poolings, key=lambda each: each != main_pooling(self.settings.poolings))
        for tap in counted(embeddings.taps, "taps", len(embeddings.taps)):
            found: dict[str, dict[str, Scores]] = {}
            for pooling in poolings:
                is_a_repeat = found and embeddings.pools_alike(tap)
                found[pooling] = (
                    found[poolings[0]] if is_a_repeat else self._score(embeddings, tap, pooling, folds, numbering.photo)
                )
            scores[tap] = {pooling: found[pooling] for pooling in self.settings.poolings}
        made_by = {key: str(value) for key, value in embeddings.attributes.items()}
        return Probed(angle=angle, scores=scores, made_by=made_by, **numbering._asdict())

    def _score(
        self, embeddings: Embeddings, tap: str, pooling: str, folds: list[Fold], photo: np.ndarray
    ) -> dict[str, Scores]:
        features, angle = embeddings.pooled(tap, pooling), embeddings.labels.angle
        splits = fit_splits(features, angle, folds, self.settings.shuffles, self.seed)
        scores = {split: scores_of(probes, angle) for split, probes in splits.items()}
        if tap in main_taps(embeddings.taps) and pooling == main_pooling(self.settings.poolings):
            for split in scores.keys() & {"random", "photo"}:
                scores[split].solutions = list(map(Solution.of, splits[split]))
        if self.period and "random" in scores:
            periodic = periodic_errors(features, embeddings.labels, self.period, self.settings)
            scores["random"].mae_period = float(periodic.errors.mean()) if periodic else None
        if "photo" in scores and tap in main_taps(embeddings.taps):
            if self.settings.many_photos or pooling != "flat":
                scores["photo"].curve = learning_curve(features, angle, photo, splits["photo"], self.seed)
            shape = embeddings.shapes.get(stored_name(tap, pooling), ())
            if grid_side(pooling) > 1 and len(shape) == 4:
                scores["photo"].reading = reading_map(features, angle, splits["photo"], shape)
        return scores

    @classmethod
    def rows(cls, place: Mapping[str, str], found: Mapping[Role, Probed], seed: int) -> Iterator[Row]:
        return probe_rows(place, found, seed)


def probe_path(source: Source, sources: Sources, config: Study) -> str:
    """Of the result that holds this source's fitted probes."""
    spec = ProbeAnalysis.plan(source, sources, config)
    assert spec
    return spec.path
