"""A probe trained on one set and tested on another (the paper's background study, section 8.3)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from orientprobe.core.angles import from_plane
from orientprobe.probing.fitted import Solved, Weights
from orientprobe.probing.probe import fit_folds, primal_weights
from orientprobe.storage.embeddings import Labels
from orientprobe.storage.results import Array, Result


class Transferred(Result):
    angle: Array
    photo: Array
    predicted: Array
    foreground_angle: Array
    foreground_predicted: Array
    period_predicted: Array


class TransferProbes:
    """Probes for the label θ, as in the paper, for the foreground's true angle, and for θ modulo a pattern's period.

    There is one of each for each fold.
    """

    def __init__(self, features: Any, labels: Labels, solved: Sequence[Solved], period: float | None = None) -> None:
        """`solved` has the probes for the label."""

        def fit(angles: np.ndarray) -> list[Weights]:
            probes = fit_folds(features, angles, [each.fold for each in solved])
            return [primal_weights(features, probe) for probe in probes]

        self.stretch = 360 / (period or 360)
        self.for_label = [primal_weights(features, each) for each in solved]
        self.for_period = fit(labels.angle * self.stretch) if period else self.for_label
        self.for_foreground = self.for_label
        if not np.array_equal(labels.foreground_angle, labels.angle):
            # If the foreground never turns, there is nothing to learn of it.
            self.for_foreground = fit(labels.foreground_angle) if np.ptp(labels.foreground_angle) else []

    def test(self, features: Any, labels: Labels, fold_of: np.ndarray) -> Transferred:
        """`fold_of` has, for each frame, the fold whose probes may be tested on it, or -1."""
        rows = np.flatnonzero(fold_of >= 0)

        def read(weights_by_fold: list[Weights]) -> np.ndarray:
            angles = np.full(len(fold_of), np.nan)
            for number, weights in enumerate(weights_by_fold):
                angles = np.where(fold_of == number, from_plane(weights.read(features)), angles)
            return angles[rows]

        predicted = read(self.for_label)
        return Transferred(
            angle=labels.angle[rows],
            photo=labels.photo[rows],
            predicted=predicted,
            foreground_angle=labels.foreground_angle[rows],
            foreground_predicted=predicted if self.for_foreground is self.for_label else read(self.for_foreground),
            period_predicted=predicted if self.for_period is self.for_label else read(self.for_period) / self.stretch,
        )
