"""The form in which a model gives its answer, so that other answers can be scored as it would say them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from orientprobe.answers.parse import parse_angle
from orientprobe.answers.thinking import answer_start, through_thinking, without_thoughts


class Form(NamedTuple):
    lead: str  # what the model says before the answer itself, such as " Answer: "
    spellings: tuple[str, ...]  # of each candidate, to follow the lead

    def without_thoughts(self) -> "Form":
        """For scoring other frames or features: the thoughts are about this one, and would give its answer away."""
        return self._replace(lead=without_thoughts(self.lead))


def start_of_answer(text: str, space: str) -> str:
    """The lead for an answer that names nothing."""
    return through_thinking(text) or space


def angle_form(text: str, candidates: Sequence[float], space: str) -> Form:
    """Each candidate takes the place of the number that the model said, and counts in the direction that it used."""
    parsed = parse_angle(text)
    number = parsed.stated is not None and re.compile(rf"(?<![\d.])-?{abs(parsed.stated):g}(?!\d)")
    found = number and number.search(text, answer_start(text))
    if not found:
        return Form(start_of_answer(text, space), tuple(f"{angle:g}" for angle in candidates))
    assert parsed.stated is not None and parsed.clockwise is not None
    counts_backward = (parsed.clockwise - parsed.stated) % 360 != 0
    return Form(text[: found.start()], tuple(f"{-angle % 360 if counts_backward else angle:g}" for angle in candidates))
