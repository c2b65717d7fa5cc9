"""A probe trained on one set and tested on another (the paper's background study, section 8.3)."""

from typing import Any

import numpy as np

from orientprobe.analysis.probe import fit_folds, primal_weights
from orientprobe.analysis.splits import Fold, unseen_rows
from orientprobe.angles import from_plane
from orientprobe.store import Labels


class Transfer:
    """Two probes: one for the label θ, as in the paper, and one for the foreground's true angle."""

    def __init__(self, features: Any, labels: Labels, fold: Fold) -> None:
        self.trained_angles = labels.angle[fold.train]
        self.for_label = primal_weights(features, fit_folds(features, labels.angle, [fold])[0])
        self.for_foreground = None  # stays so if the foreground never turns: there is nothing to learn
        if np.array_equal(labels.foreground_angle, labels.angle):
            self.for_foreground = self.for_label
        elif np.ptp(labels.foreground_angle):
            self.for_foreground = primal_weights(
                features, fit_folds(features, labels.foreground_angle, [fold])[0]
            )

    def test(self, features: Any, labels: Labels) -> dict[str, np.ndarray]:
        """Predictions for the frames whose label the probe did not train on."""
        rows = unseen_rows(self.trained_angles, labels.angle)
        predicted = foreground = from_plane(self.for_label.read(features)[rows])
        if self.for_foreground is None:
            foreground = np.full(len(rows), np.nan)
        elif self.for_foreground is not self.for_label:
            foreground = from_plane(self.for_foreground.read(features)[rows])
        return {
            "angle": labels.angle[rows],
            "predicted": predicted,
            "foreground_angle": labels.foreground_angle[rows],
            "foreground_predicted": foreground,
        }
