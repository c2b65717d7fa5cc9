"""What the names of taps and poolings mean."""

import math
import re
from collections.abc import Iterable

NUMBERED_TAP = re.compile(r"(vision|llm|question|answer)\.(\d+|\*)")
ONE_VECTOR_TAP = ("question.", "answer.")  # for which all poolings are the same
LANGUAGE_TAP = ("llm.", *ONE_VECTOR_TAP)


def main_taps(taps: Iterable[str]) -> list[str]:
    """The taps that get every analysis. Numbered ones are a sweep, and get the probes alone."""
    names = sorted(taps)
    return [name for name in names if not NUMBERED_TAP.fullmatch(name)] or names[:1]


def main_pooling(poolings: Iterable[str]) -> str:
    """The one that keeps the most, and so stands for a set in transfers and summaries."""
    return max(poolings, key=lambda pooling: math.inf if pooling == "flat" else grid_side(pooling))


def grid_side(pooling: str) -> int:
    """N for gridN, and 0 for the others."""
    return int(pooling.removeprefix("grid")) if pooling.startswith("grid") else 0
