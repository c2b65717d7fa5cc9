"""Scores that need no features, to hold a probe's against."""

import numpy as np

from orientprobe.angles import on_circle, wrap
from orientprobe.probing.probe import Probe


def nearest_frame(angles: np.ndarray, probe: Probe) -> np.ndarray:
    """Copy the nearest training frame's angle.

    Nearest in angle, except for a held-out photo: other photos have its very angle, so there it is nearest in features.
    """
    if probe.fold.split == "photo":
        return on_circle(angles[probe.most_alike])
    known = np.unique(on_circle(angles[probe.fold.train]))
    above = np.searchsorted(known, on_circle(angles[probe.fold.test]))
    neighbours = known[np.stack([above - 1, above % len(known)])]
    return np.choose(np.abs(wrap(neighbours - angles[probe.fold.test])).argmin(axis=0), neighbours)


def chance_errors(angles: np.ndarray) -> np.ndarray:
    """For each frame, the error of always giving the answer that suits the whole set best.

    That averages 45° on 0–179. On a full circle all answers tie, and each frame gets 90°.
    """
    distinct, inverse, counts = np.unique(on_circle(angles), return_inverse=True, return_counts=True)
    totals = np.array([np.abs(wrap(distinct - guess)) @ counts for guess in distinct])
    best = distinct[np.isclose(totals, totals.min(), rtol=1e-7)]
    return np.array([np.abs(wrap(best - angle)).mean() for angle in distinct])[inverse]
