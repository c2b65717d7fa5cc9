"""Feature substitution (the paper's section 5), and the refit that tells diffuse from redundant.

The probe is linear, so its reading after n swaps is a running sum over the swapped features.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any

import numpy as np

from orientprobe.core.angles import from_plane
from orientprobe.core.hardware import threads
from orientprobe.probing.fitted import Weights
from orientprobe.probing.gram import select_columns
from orientprobe.probing.probe import fit_folds
from orientprobe.probing.splits import Fold
from orientprobe.storage.results import Array, Result

ORDERS = ("weight", "difference", "random")
TOLERANCE = 0.1  # of the way from the anchor's own prediction to the target's
REFIT_SIZES = (3, 10, 30, 100, 300, 1000, 3000, 10_000)
REFIT_DRAWS = 3
_STRIDE = 2**15  # features summed at a time, to stay in cache


class SubstitutionCurve(Result):
    order: str
    target: float
    n: Array  # features swapped
    predicted: Array  # after each n
    needed: int
    share: float  # of the features that vary, among those needed


class Refit(Result):
    order: str
    k: int
    mae: float


def descending(magnitudes: np.ndarray) -> np.ndarray:
    """A stable argsort of non-negative values in float32, largest first.

    Sorting by each half of the bits in turn is quicker, because numpy has a radix sort for 16 bits.
    """
    low, high = (~magnitudes.astype("<f4", copy=False).view("<u2")).reshape(-1, 2).T
    by_low = np.argsort(low, kind="stable")
    return by_low.take(np.argsort(high.take(by_low), kind="stable"))


def weight_order(weights: Weights) -> np.ndarray:
    return descending(np.abs(weights.standardised.real) + np.abs(weights.standardised.imag))


def substitution_curves(
    weights: Weights, anchor: np.ndarray, targets: Mapping[float, np.ndarray], seed: int = 0
) -> list[SubstitutionCurve]:
    """For each target (angle: features) and order: the prediction at about 130 values of n, and the n needed."""
    width = len(anchor)
    counts = np.unique(np.round(np.r_[np.linspace(0, width, 101), np.geomspace(1, width, 40)]).astype(int))
    with ThreadPoolExecutor(min(threads(), 4)) as pool:
        shuffled = pool.submit(np.random.default_rng(seed).permutation, width)
        # A feature that never changes, such as the reference's, moves nothing, and comes last in both sorted orders.
        changes = reduce(np.logical_or, (anchor != target for target in targets.values()), weights.scale > 0)
        kept = slice(None) if changes.all() else np.flatnonzero(changes)
        weights = Weights(weights.standardised[kept], weights.scale[kept], weights.mean[kept], weights.intercept)
        anchor, varies = anchor[kept], weights.scale > 0
        varying = int(varies.sum()) or 1
        by_weight = pool.submit(weight_order, weights)
        at_random = pool.submit(lambda: _among(changes, shuffled.result()))
        raw = weights.raw
        end = complex(*(anchor - weights.mean) @ raw.view(float).reshape(-1, 2)) + weights.intercept
        # Turned so that the anchor's prediction lies along the real axis, "close enough" needs no arctangent.
        turn = np.exp(-1j * np.angle(end))
        turned = np.multiply(raw, turn, out=raw).astype(np.complex64)
        in_turn = np.arange(len(anchor) + 1)

        def curves(angle: float) -> list[SubstitutionCurve]:
            difference = anchor - targets[angle][kept]
            steps = turned * difference.astype(np.float32, copy=False)
            start = end * turn - steps.sum(dtype=complex)
            by_difference = descending(np.abs(difference))
            orders = ((by_weight.result(), in_turn), (by_difference, in_turn), at_random.result())
            found = []
            for name, (order, swapped) in zip(ORDERS, orders, strict=True):
                points, taken = _follow(steps, order, start, np.searchsorted(swapped, counts, side="right") - 1)
                needed, share = int(swapped[taken]), np.count_nonzero(varies.take(order[:taken])) / varying
                predicted = from_plane(points / turn)
                found.append(
                    SubstitutionCurve(
                        order=name, target=angle, n=counts, predicted=predicted, needed=needed, share=share
                    )
                )
            return found

        return [curve for found in pool.map(curves, targets) for curve in found]


def _among(chosen: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`order` for the chosen features alone, and how many of all features are swapped after 0, 1, 2 … of those."""
    renumbered = np.where(chosen, np.cumsum(chosen, dtype=np.int32) - 1, -1).take(order)
    turns = np.flatnonzero(renumbered >= 0)
    return renumbered[turns].astype(np.intp), np.r_[0, turns + 1]


def _follow(steps: np.ndarray, order: np.ndarray, start: complex, counts: np.ndarray) -> tuple[np.ndarray, int]:
    """The running sum at `counts`, and the n from which it stays within tolerance of the real axis."""
    slope = np.tan(TOLERANCE * abs(np.angle(start)))
    points, needed, reached = np.full(len(counts), start), min(int(slope > 0), len(order)), start
    for first in range(0, len(order), _STRIDE):
        path = steps.take(order[first : first + _STRIDE], mode="clip").astype(complex)
        path[0] += reached
        reached = np.cumsum(path, out=path)[-1]
        inside = slice(*np.searchsorted(counts, [first + 1, first + len(path) + 1]))
        points[inside] = path[counts[inside] - first - 1]
        outside = np.abs(path.imag) > slope * path.real
        if slope and outside.any():
            needed = min(first + len(path) - int(outside[::-1].argmax()) + 1, len(order))
    return points, needed


def refit_errors(features: Any, angles: np.ndarray, fold: Fold, weights: Weights, seed: int = 0) -> Iterator[Refit]:
    """The error of a new probe on k features: those of largest weight, and random ones among those that vary."""
    varying = np.flatnonzero(weights.scale)
    most = min(len(varying), REFIT_SIZES[-1])
    random = np.random.default_rng(seed)
    picks = {
        "weight": [weight_order(weights)[:most].astype(int)],
        "random": [random.choice(varying, most, replace=False) for _ in range(REFIT_DRAWS)],
    }
    for order, draws in picks.items():
        chosen = np.unique(draws)
        selected = select_columns(features, chosen)
        for k in (size for size in REFIT_SIZES if size <= most):
            subsets = (selected[:, np.searchsorted(chosen, draw[:k])] for draw in draws)
            errors = [fit_folds(subset, angles, [fold])[0].mae for subset in subsets]
            yield Refit(order=order, k=k, mae=float(np.mean(errors)))
