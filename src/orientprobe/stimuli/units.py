"""What the numbers of frames that are already rotated stand for."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from orientprobe.core.errors import StudyError

DEGREES_IN = {"degrees": 1.0, "radians": 180 / math.pi}
LARGEST = 720  # degrees
# As consecutive numbers, these are the paper's half circle, or a full one, which is the same as a count of views.
PLAIN_RANGES = ((0, 179), (0, 180), (0, 359), (0, 360), (1, 360))
RANGE_SLACK = 5
VIDEO_WORD = re.compile(r"frame|vid|clip|movie|shot|img|image", re.IGNORECASE)
FIX = "Set 'unit' to degrees, to radians, or to the degrees that one step is, as in 'unit: 5'"


class WrittenAngle(NamedTuple):
    number: float
    unit: str  # as it is marked beside the number or in its column's name, if it is
    where: str


def unit_in(text: str) -> str:
    if re.search(r"(?<![a-z])rad(ians?)?(?![a-z])", text.lower()):
        return "radians"
    return "degrees" if re.search(r"[°º]|(?<![a-z])deg(rees?|s)?(?![a-z])", text.lower()) else ""


def read_number(cell: str, where: str, context: str = "") -> WrittenAngle:
    """`context` is the column's or the file's name."""
    number = re.sub(r"^'|\s*(°|º|deg(rees?)?|rad(ians?)?)$", "", cell.lower()).replace("−", "-").replace(",", ".")
    if not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", number):
        raise StudyError(f"{where}: the angle {cell!r} is not a number. Write degrees, as in 12.5 or -30.")
    return WrittenAngle(float(number), unit_in(cell) or unit_in(context), where)


def in_degrees(written: Sequence[WrittenAngle], unit: str | float | None) -> list[float]:
    """Refuses numbers that may as well be radians or a count. As degrees, those would give a flattering error."""
    marked = {each.unit for each in written} - {""}
    if len(marked | {unit or ""} - {""}) > 1:
        clash = next(each for each in written if each.unit and each.unit != (unit or min(marked)))
        raise StudyError(f"{clash.where}: this is in {clash.unit}, and {'unit' if unit else 'another angle'} is not")
    unit = unit or (marked.pop() if marked else _unless_in_doubt(written))
    scale = DEGREES_IN[unit] if isinstance(unit, str) else unit
    for each in (each for each in written if not abs(each.number * scale) <= LARGEST):
        raise StudyError(f"{each.where}: the angle {each.number * scale:g}° is past ±{LARGEST}. {FIX}")
    # Radians are written to a few places, which would make 90° and 89.9998° two angles.
    return [
        each.number if scale == 1 else round(each.number * scale, 2 if unit == "radians" else 6) + 0.0
        for each in written
    ]


def doubt_about(angles: ArrayLike) -> str:
    """Why these numbers may not be degrees. Empty if nothing speaks against that."""
    numbers = np.unique(angles)
    if len(numbers) < 2:
        return ""
    span = f"the angles run from {numbers[0]:g} to {numbers[-1]:g}"
    if _may_count(numbers):
        return f"{span} in steps of 1, and so may count views, frames or classes"
    return f"{span}, and so may be radians" if np.abs(numbers).max() <= 2 * math.pi + 0.02 else ""


def _may_count(numbers: np.ndarray) -> bool:
    steps = np.diff(numbers)
    if numbers[0] < 0 or (numbers % 1).any() or np.median(steps) > 1:
        return False
    # Whole degrees that were drawn at random leave gaps, and can miss the ends of their range.
    slack = 0 if steps.max() == 1 else RANGE_SLACK
    return not any(0 <= numbers[0] - low <= slack and 0 <= high - numbers[-1] <= slack for low, high in PLAIN_RANGES)


def _unless_in_doubt(written: Sequence[WrittenAngle]) -> str:
    if doubt := doubt_about([each.number for each in written]):
        raise StudyError(f"{written[0].where}: {doubt}. {FIX}")
    return "degrees"


def refuse_frame_numbers(written: Sequence[WrittenAngle]) -> None:
    """For numbers in file names that nothing calls angles. Every tenth frame of a video has such names too."""
    numbers = np.unique([each.number for each in written])
    if len(numbers) < 2 or numbers[0] < 0 or (numbers % 1).any():
        return
    step, name = np.median(np.diff(numbers)), Path(written[0].where).stem
    is_circle = numbers[0] <= step and any(0 <= end - numbers[-1] <= step for end in (180, 360))
    if numbers[-1] > 360 or re.search(r"(?<!\d)0\d{3}", name) or (VIDEO_WORD.search(name) and not is_circle):
        raise StudyError(
            f"{written[0].where}: these names, with numbers from {numbers[0]:g} to {numbers[-1]:g}, may count a "
            f"video's frames. {FIX}"
        )
