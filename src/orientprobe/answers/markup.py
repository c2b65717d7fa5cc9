"""Takes a model's markup apart: its prose, and the answer that it declares as final."""

import math
import re
from typing import NamedTuple

from orientprobe.answers.thinking import answer_start

_FIELD = re.compile(r"""["'](?P<key>[\w -]{1,40})["']\s*:\s*(?:["'](?P<text>[^"'\n]*)|(?P<plain>[\w.+-]+))""")
_ANGLE_KEY = re.compile(r"angle|rotat|degree|radian|answer|orientation|tilt")
_ANSWER_KEY = re.compile(r"(?:(?:final|correct|selected|chosen)[_ ]?)?(?:answer|choice|option|letter)", re.IGNORECASE)
_OTHER_KEY = re.compile(r"confiden|correct|fix|restor|direction|reason|explan|error|toleran|uncertain|unit|^is_|axis")
_DECLARED = re.compile(
    r"<answer>\s*+(?P<tag>.*?)(?:</answer>|$)|<\|begin_of_box\|>(?P<box>.{0,500}?)<\|end_of_box\|>"
    r"|\\(?:boxed|fbox)\s*\{(?P<boxed>(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}"
    r"|(?:^[^\w\n]{0,9}_*|(?<=[.!] )[*_]*|\bfinal )answer(?: is)?[*_ ]*[:=][\s*_]*+"
    r"(?P<line>(?:(?!\\boxed)[^\n]){1,2000}+$)",
    re.IGNORECASE | re.DOTALL | re.MULTILINE,
)


class Parts(NamedTuple):
    prose: str
    declared: str  # empty if there is none


def declarations(text: str) -> list[tuple[int, int]]:
    """Where it declares an answer: in JSON, in tags, in a box, or on an "Answer:" line."""
    fields = (found for found in _FIELD.finditer(text) if _ANSWER_KEY.fullmatch(found["key"]))
    return [found.span(found.lastgroup or 0) for found in (*_DECLARED.finditer(text), *fields)]


def parts_of(text: str) -> Parts:
    lines = (" ".join(line.split()) for line in text[answer_start(text) :].splitlines())
    prose = "\n".join(filter(None, lines))
    if declared := _from_fields(prose):
        return Parts("", declared)
    found = list(_DECLARED.finditer(prose))
    if not found:
        return Parts(prose, "")
    last = found[-1]
    declared = last[last.lastgroup or 0]
    if last["boxed"]:  # its unit and direction can stand outside the box
        declared += re.split(r"[.\n,(]", prose[last.end() :])[0]
    return Parts(re.sub(r"</?answer>", "\n", prose, flags=re.IGNORECASE), declared)


def _from_fields(text: str) -> str:
    """JSON, or something like it, as a phrase."""
    fields = {found["key"].lower(): (found["text"] or found["plain"] or "").lower() for found in _FIELD.finditer(text)}
    direction = " ".join(value for key, value in fields.items() if "direction" in key)
    if fields.get("clockwise") == "false" or fields.get("counterclockwise") == "true":
        direction = "counterclockwise"
    phrases = []
    for key, value in fields.items():
        if _ANGLE_KEY.search(key) and not _OTHER_KEY.search(key) and re.search(r"\d", value):
            if re.fullmatch(r"[+-]?\d+(\.\d+)?", value):
                in_radians = "radian" in key or any("rad" in each for name, each in fields.items() if "unit" in name)
                value = f"{math.degrees(float(value)) if in_radians else float(value):f} degrees"
            own = " ".join(re.findall(r"(?:counter|anti)?[ -]?clockwise|ccw", key.replace("_", " ")))
            phrases.append(f"{value} {own or direction}")
    return " or ".join(phrases)
