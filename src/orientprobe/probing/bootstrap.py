"""Intervals for a mean error, and verdicts on a paired difference. docs/method.md says how they are calibrated."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from orientprobe.probing.splits import codes

LEVEL = 0.05  # the chance of a false verdict
RESAMPLES = 2000
MOST_RESAMPLED = 500  # units. Beyond, the formula that the bootstrap converges to is used
FEWEST_UNITS = {"random": 5, "photo": 10}
# A test photo of one fold trains the others. Where features are noise, each pair of photos then counts twice.
WIDENING = {"random": 1.0, "photo": np.sqrt(2)}


def t_quantile(units: int) -> float:
    """For a 95% interval."""
    from scipy.special import stdtrit  # here, since most jobs import this file and need no interval

    return float(stdtrit(units - 1, 0.975))


class Estimate(NamedTuple):
    mean: float
    error: float  # the standard error, or NaN where none can be trusted
    units: int

    @property
    def reach(self) -> float:
        return t_quantile(self.units) * self.error + 1e-9  # equal scores stay equal despite rounding

    @property
    def low(self) -> float:
        return self.mean - self.reach

    @property
    def high(self) -> float:
        return self.mean + self.reach

    @property
    def p_value(self) -> float:
        from scipy.special import stdtr

        return float(2 * stdtr(self.units - 1, -max(abs(self.mean) - 1e-9, 0) / (self.error + 1e-300)))

    @property
    def verdict(self) -> str:
        """Of the first score, when the values are its errors minus another's."""
        if np.isnan(self.error):
            return "untested"
        return "better" if self.high < 0 else "worse" if self.low > 0 else "indistinguishable"


def estimate(values: ArrayLike, units: ArrayLike, seed: int = 0, resample: bool = True) -> Estimate:
    """The mean and its 95% interval, resampling whole units, such as angles or photos.

    The interval is the bootstrap's standard error times Student's t. Percentiles would be far too narrow with few.
    """
    unit_of = codes(np.asarray(units))
    sums, sizes = np.bincount(unit_of, np.asarray(values, dtype=float)), np.bincount(unit_of)
    mean, count = float(sums.sum() / sizes.sum()), len(sizes)
    if count < 2:
        return Estimate(mean, np.nan, count)
    if resample and count <= MOST_RESAMPLED:
        drawn = np.random.default_rng(seed).integers(count, size=(RESAMPLES, count))
        spread = (sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1)).std()
    else:
        spread = np.linalg.norm(sums - mean * sizes) / sizes.sum()
    return Estimate(mean, float(spread * np.sqrt(count / (count - 1))), count)


def split_estimate(values: ArrayLike, units: ArrayLike, split: str, seed: int = 0, resample: bool = True) -> Estimate:
    """For errors on a split's test frames. Arcs get no interval: they are few, and share most of their training."""
    found = estimate(values, units, seed, resample)
    sizes = np.unique(np.asarray(units), return_counts=True)[1]
    effective = sizes.sum() ** 2 / np.square(sizes, dtype=float).sum()  # fewer, if some hold most of the frames
    if split not in FEWEST_UNITS or effective < FEWEST_UNITS[split] - 1e-9:
        return found._replace(error=np.nan)
    return found._replace(error=found.error * WIDENING[split])


def compare(errors: np.ndarray, others: np.ndarray, units: ArrayLike, split: str, seed: int) -> dict[str, float | str]:
    """The tables' columns for two scores on the same frames."""
    found = split_estimate(errors - others, units, split, seed)
    interval = {"difference": found.mean, "ci_low": found.low, "ci_high": found.high}
    return {**interval, "units": found.units, "verdict": found.verdict}


def holm(p_values: np.ndarray) -> np.ndarray:
    """Corrected for their number, so that the chance of any false verdict among them is the level."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected


def corrected_tests(differences: Sequence[Estimate], more_is_better: bool = False) -> list[dict[str, Any]]:
    """The tables' columns for each of a family of paired differences, with verdicts that go by Holm's p-values."""
    p_values, found = np.array([each.p_value for each in differences]), []
    for each, p, corrected in zip(differences, p_values, holm(p_values), strict=True):
        verdict = (each._replace(mean=-each.mean) if more_is_better else each).verdict
        interval = {"difference": each.mean, "ci_low": each.low, "ci_high": each.high, "units": each.units}
        tested = {"p": p, "p_holm": corrected, "verdict": "indistinguishable" if corrected >= LEVEL else verdict}
        found.append(interval | tested)
    return found
