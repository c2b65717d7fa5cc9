"""The form in which a model gives its answer, so that other answers can be scored as it would say them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from orientprobe.answers.parse import parse_angle


class Form(NamedTuple):
    lead: str  # what the model says before the answer itself, such as " Answer: "
    spellings: tuple[str, ...]  # of each candidate, to follow the lead


def angle_form(text: str, candidates: Sequence[float], space: str) -> Form:
    """Each candidate takes the place of the number that the model said, and counts in the direction that it used."""
    parsed = parse_angle(text)
    found = parsed.stated is not None and re.search(rf"(?<![\d.])-?{abs(parsed.stated):g}(?!\d)", text)
    if not found:
        return Form(space, tuple(f"{angle:g}" for angle in candidates))
    assert parsed.stated is not None and parsed.clockwise is not None
    counts_backward = (parsed.clockwise - parsed.stated) % 360 != 0
    return Form(text[: found.start()], tuple(f"{-angle % 360 if counts_backward else angle:g}" for angle in candidates))
