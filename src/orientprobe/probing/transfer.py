"""A probe trained on one set and tested on another (the paper's background study, section 8.3)."""

from typing import Any

import numpy as np

from orientprobe.angles import from_plane
from orientprobe.probing.probe import Weights, fit_folds, primal_weights
from orientprobe.probing.splits import Fold, unseen_rows
from orientprobe.storage.embeddings import Labels
from orientprobe.storage.results import Array, Result


class Transferred(Result):
    angle: Array
    predicted: Array
    foreground_angle: Array
    foreground_predicted: Array
    period_predicted: Array


class Transfer:
    """Probes for the label θ, as in the paper, for the foreground's true angle, and for θ modulo a pattern's period."""

    def __init__(self, features: Any, labels: Labels, fold: Fold, period: float | None = None) -> None:
        def fit(angles: np.ndarray) -> Weights:
            return primal_weights(features, fit_folds(features, angles, [fold])[0])

        self.trained_angles, self.stretch = labels.angle[fold.train], 360 / (period or 360)
        self.for_label = fit(labels.angle)
        self.for_period = fit(labels.angle * self.stretch) if period else self.for_label
        self.for_foreground: Weights | None = self.for_label
        if not np.array_equal(labels.foreground_angle, labels.angle):
            # If the foreground never turns, there is nothing to learn of it.
            self.for_foreground = fit(labels.foreground_angle) if np.ptp(labels.foreground_angle) else None

    def test(self, features: Any, labels: Labels) -> Transferred:
        """Predictions for the frames whose label the probe did not train on."""
        rows = unseen_rows(self.trained_angles, labels.angle)
        predicted = from_plane(self.for_label.read(features)[rows])

        def read(weights: Weights | None) -> np.ndarray:
            if weights is None:
                return np.full(len(rows), np.nan)
            return predicted if weights is self.for_label else from_plane(weights.read(features)[rows])

        return Transferred(
            angle=labels.angle[rows],
            predicted=predicted,
            foreground_angle=labels.foreground_angle[rows],
            foreground_predicted=read(self.for_foreground),
            period_predicted=read(self.for_period) / self.stretch,
        )
