"""Intervals for a mean error, and verdicts on a paired difference."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

RESAMPLES = 2000


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float
    units: int

    @property
    def verdict(self) -> str:
        """Of the first score, when the values are its errors minus another's."""
        return "better" if self.high < 0 else "worse" if self.low > 0 else "indistinguishable"


def estimate(values: ArrayLike, units: ArrayLike, seed: int = 0) -> Estimate:
    """The mean and its 95% interval, resampling whole units: angles, arcs or photos.

    The interval is the bootstrap's standard error times Student's t. Percentiles would be far
    too narrow with a handful of arcs: two arcs that agree by luck would always give a verdict.
    """
    _, unit_of, sizes = np.unique(np.asarray(units), return_inverse=True, return_counts=True)
    sums, count = np.bincount(unit_of, np.asarray(values, dtype=float)), len(sizes)
    mean = float(sums.sum() / sizes.sum())
    if count < 2:
        return Estimate(mean, np.nan, np.nan, count)
    drawn = np.random.default_rng(seed).integers(count, size=(RESAMPLES, count))
    error = (sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1)).std() * np.sqrt(count / (count - 1))
    reach = float(stdtrit(count - 1, 0.975) * error) + 1e-9  # equal scores stay equal despite rounding
    return Estimate(mean, mean - reach, mean + reach, count)


def compare(errors: np.ndarray, others: np.ndarray, units: ArrayLike, seed: int) -> dict[str, float | str]:
    """The tables' columns for two scores on the same frames."""
    found = estimate(errors - others, units, seed)
    interval = {"difference": found.mean, "ci_low": found.low, "ci_high": found.high}
    return {**interval, "units": found.units, "verdict": found.verdict}
