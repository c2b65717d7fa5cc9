"""The error of always answering the best single angle."""

import numpy as np

from orientprobe.core.angles import on_circle


def chance_errors(angles: np.ndarray) -> np.ndarray:
    """For each frame, the error of always giving the answer that suits the whole set best.

    That averages 45° on 0–179. On a full circle all answers tie, and each frame gets 90°.
    """
    distinct, inverse, counts = np.unique(on_circle(angles), return_inverse=True, return_counts=True)
    totals = _total_distances(distinct, counts)
    is_best = np.isclose(totals, totals.min(), rtol=1e-7)
    return (_total_distances(distinct, is_best) / is_best.sum())[inverse]


def _total_distances(angles: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each of some sorted angles, the weighted sum of its distances around the circle to them all."""
    unrolled = np.concatenate([angles - 360, angles, angles + 360])
    tiled = np.tile(weights, 3).astype(float)
    weight, moment = np.r_[0, np.cumsum(tiled)], np.r_[0, np.cumsum(tiled * unrolled)]
    start = np.searchsorted(unrolled, angles - 180)
    middle, stop = len(angles) + np.arange(len(angles)), start + len(angles)
    below = angles * (weight[middle] - weight[start]) - (moment[middle] - moment[start])
    return below + moment[stop] - moment[middle] - angles * (weight[stop] - weight[middle])
