"""One score's lead over another, with an interval that holds together with all others that the report cites.

The tables' intervals each hold alone. Among many, some would leave out zero by chance, and open the report.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from scipy.special import ndtri, stdtrit

from orientprobe.probing.bootstrap import FEWEST_UNITS, LEVEL, t_quantile

MARGIN = 0.1  # of the error of guessing, or of a whole effect. A smaller lead is not worth more photos
POWER = 0.8  # how often a study of the suggested size would tell
MOST_TIMES = 1000


@dataclass(frozen=True)
class Lead:
    mean: float  # positive if the first score is the better
    error: float  # the standard error, or NaN without a test
    units: int
    tests: int  # among which Bonferroni's rule shares the level

    @classmethod
    def of(cls, mean: float, high: float, units: Any, tests: int) -> "Lead":
        """From a table's value and the upper end of its 95% interval."""
        count = FEWEST_UNITS["photo"] if pd.isna(units) else max(int(units), 2)
        return cls(mean, math.nan if pd.isna(high) else (high - mean) / t_quantile(count), count, max(tests, 1))

    @classmethod
    def in_error(cls, row: Any, tests: int) -> "Lead":
        """From a row with a `difference` of errors, of which less is better."""
        return cls.of(-row.difference, math.nan if pd.isna(row.ci_low) else -row.ci_low, row.units, tests)

    @property
    def reach(self) -> float:
        return float(stdtrit(self.units - 1, 1 - LEVEL / 2 / self.tests)) * self.error

    @property
    def is_tested(self) -> bool:
        return not math.isnan(self.error)

    @property
    def is_ahead(self) -> bool:
        return self.mean - self.reach > 0

    @property
    def is_behind(self) -> bool:
        return self.mean + self.reach < 0

    @property
    def at_most(self) -> float:
        """In size, whichever score is ahead."""
        return abs(self.mean) + self.reach

    def with_interval(self, show: Callable[[float], str]) -> str:
        return f"{show(self.mean)} ({show(self.mean - self.reach)} to {show(self.mean + self.reach)})"

    def would_tell(self, count: float, margin: float) -> str:
        """How many would, in place of `count`, either show a lead of this size or rule out one of `margin`."""
        distance = max(abs(self.mean), margin - abs(self.mean), 1e-12)
        times = ((self.reach + ndtri(POWER) * self.error) / distance) ** 2
        needed = count * min(max(times, 1.5), MOST_TIMES)
        step = 10 ** math.floor(math.log10(needed / 2))
        return f"{'About' if times < MOST_TIMES else 'Over'} {math.ceil(needed / step) * step:,.0f}"
