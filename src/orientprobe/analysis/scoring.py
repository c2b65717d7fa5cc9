"""All splits and controls for one source of features, as plain records."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from orientprobe.analysis.controls import chance_errors, nearest_frame
from orientprobe.analysis.periodic import periodic_errors
from orientprobe.analysis.probe import fit_folds
from orientprobe.analysis.splits import all_folds
from orientprobe.angles import wrap
from orientprobe.config import Probe as ProbeSettings
from orientprobe.store import Labels


def score_splits(
    features: Any, labels: Labels, settings: ProbeSettings, seed: int, period: float | None = None
) -> Iterator[dict[str, Any]]:
    """One record a split. Its arrays run over the test frames of all its folds."""
    angle = labels.angle
    chance = chance_errors(angle)
    periodic = periodic_errors(features, labels, period, settings) if period else None
    probes = fit_folds(features, angle, all_folds(angle, labels.photo, settings), settings.shuffles, seed)
    for split, group in groupby(probes, key=lambda probe: probe.fold.split):
        folds = list(group)
        rows = np.concatenate([probe.fold.test for probe in folds])
        shuffled = np.concatenate([probe.shuffled for probe in folds], axis=1)
        yield {
            "split": split,
            "n_train": round(np.mean([len(probe.fold.train) for probe in folds])),
            "alpha_sin": np.median([probe.alpha_sin for probe in folds]),
            "alpha_cos": np.median([probe.alpha_cos for probe in folds]),
            "row": rows,
            "fold": np.concatenate([np.full(len(probe.fold.test), probe.fold.number) for probe in folds]),
            "photo": labels.photo[rows],
            "angle": angle[rows],
            "predicted": np.concatenate([probe.predicted for probe in folds]),
            "nearest": np.concatenate([nearest_frame(angle, probe) for probe in folds]),
            "shuffled_error": np.abs(wrap(shuffled - angle[rows])).mean(axis=0),
            "chance": chance[rows],
            "mae_period": periodic["errors"].mean() if periodic and split == "random" else None,
        }
