"""Fits the probes, and scores them on their test frames."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np

from orientprobe.config.taps import grid_side, main_pooling, main_taps
from orientprobe.core.angles import wrap
from orientprobe.core.progress import counted
from orientprobe.probing.fitted import Probe
from orientprobe.probing.nearest import nearest_frame
from orientprobe.probing.periodic import periodic_errors
from orientprobe.probing.probe import fit_folds
from orientprobe.probing.protocol import Protocol
from orientprobe.probing.splits import Fold, all_folds, numbered
from orientprobe.stages.probe.readouts import learning_curve, reading_map, with_second_harmonic
from orientprobe.stages.probe.result import Probed, Scores, Solution
from orientprobe.storage.embeddings import Embeddings, stored_name


def fit_splits(features: Any, angle: np.ndarray, folds: list[Fold], shuffles: int, seed: int) -> dict[str, list[Probe]]:
    return by_split(fit_folds(features, angle, folds, shuffles, seed))


def by_split(probes: list[Probe]) -> dict[str, list[Probe]]:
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


def probe(
    embeddings: Embeddings, settings: Protocol, groups: Mapping[str, str], period: int | None, seed: int
) -> Probed:
    angle = embeddings.labels.angle
    numbering = numbered(embeddings.labels.photo, groups)
    folds = all_folds(angle, numbering.photo, settings, numbering.group)
    scores: dict[str, dict[str, dict[str, Scores]]] = {}
    poolings = sorted(settings.poolings, key=lambda each: each != main_pooling(settings.poolings))
    for tap in counted(embeddings.taps, "taps", len(embeddings.taps)):
        found: dict[str, dict[str, Scores]] = {}
        for pooling in poolings:
            if found and embeddings.pools_alike(tap):
                found[pooling] = found[poolings[0]]
            else:
                found[pooling] = _score(embeddings, tap, pooling, folds, numbering.photo, settings, period, seed)
        scores[tap] = {pooling: found[pooling] for pooling in settings.poolings}
    made_by = {key: str(value) for key, value in embeddings.attributes.items()}
    return Probed(angle=angle, scores=scores, made_by=made_by, **numbering._asdict())


def _score(
    embeddings: Embeddings,
    tap: str,
    pooling: str,
    folds: list[Fold],
    photo: np.ndarray,
    settings: Protocol,
    period: int | None,
    seed: int,
) -> dict[str, Scores]:
    features, angle = embeddings.pooled(tap, pooling), embeddings.labels.angle
    splits = fit_splits(features, angle, folds, settings.shuffles, seed)
    scores = {split: scores_of(probes, angle) for split, probes in splits.items()}
    if tap in main_taps(embeddings.taps) and pooling == main_pooling(settings.poolings):
        for split in scores.keys() & {"random", "photo"}:
            scores[split].solutions = list(map(Solution.of, splits[split]))
    if period and "random" in scores:
        periodic = periodic_errors(features, embeddings.labels, period, settings)
        scores["random"].mae_period = float(periodic.errors.mean()) if periodic else None
    if "photo" in scores and tap in main_taps(embeddings.taps):
        if settings.many_photos or pooling != "flat":
            scores["photo"].curve = learning_curve(features, angle, photo, splits["photo"], seed)
        shape = embeddings.shapes.get(stored_name(tap, pooling), ())
        if grid_side(pooling) > 1 and len(shape) == 4:
            scores["photo"].reading = reading_map(features, angle, splits["photo"], shape)
    return scores
