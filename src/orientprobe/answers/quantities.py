"""Finds the angles in a sentence, however they are written: digits, words, ranges, radians or turns."""

import math
import re
from typing import NamedTuple


class Quantity(NamedTuple):
    degrees: float
    start: int
    end: int


_SMALL = (
    "zero one two three four five six seven eight nine ten "
    "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), start=2)
}
_WORD = rf"(?:{'|'.join(_WORDS)}|hundred)\b"
_NUMBER_WORDS = re.compile(
    rf"\b(?:a (?=hundred))?{_WORD}(?:(?:(?<=hundred) and |[ -]){_WORD})*(?![ -](?:quarter|half|eighth))"
)
_NUMBER = r"(?:\d+(?:\.\d+)?|\.\d+)"
_DEGREES = r"(?: ?°|[ -]?deg(?:rees?|s)?\b)"
_TURNS = {"quarter": 90, "half": 180, "eighth": 45, "three quarter": 270}
_QUANTITY = re.compile(
    rf"(?<![\w.])(?:between (?P<from>-?{_NUMBER}){_DEGREES}? and "
    rf"|(?<!from )(?P<low>-?{_NUMBER}){_DEGREES}?(?: ?- ?| to )"
    rf"|(?P<either>{_NUMBER}) or )?(?P<degrees>-?{_NUMBER})(?:{_DEGREES}|(?= (?:counter|anti)?[- ]?clockwise))"
    rf"|(?<![\w.])(?P<sign>-)?(?:(?P<times>{_NUMBER})(?:/(?P<under>[1-9]\d*))? ?\*? ?)?π(?: ?/ "
    r"?(?P<over>[1-9]\d*))?(?: rad(?:ians?)?\b)?"
    rf"|(?<![\w./])(?P<radians>-?{_NUMBER}) ?rad(?:ians?)?\b"
    r"|\b(?P<turn>three[ -]quarter|quarter|half|eighth)s?[ -](?:of )?(?:an? )?(?:full )?(?:turn|rotation|circle"
    r"|revolution)"
)
_SPELLINGS = (
    (r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"\1/\2"),
    (r"\^\{?\\circ\}?|\\degree|[º˚]", "°"),
    (r"\\?(?<![a-z])pi\b", "π"),
    (r"\\\*", "×"),
    (r"\\(?:boxed|text|mathrm|mathbf)|\\[()\[\],]|[{}$`]|\*\*|__|(?<!\S)\*(?=\S)|(?<=\S)\*(?![^\s.,])", ""),
    (r"\\approx|≈", "="),
    (r"[−–—‑]", "-"),
    (r"’", "'"),
    (r"(?<=\d),(?=\d{3}\b)", ""),
    (r"(?<=\d),(?=\d{1,2}(?:°| deg))", "."),
    (r"[^\S\n]+", " "),
    (r"(?<=\d)[ -]?degrees?\b", " degrees"),
    (r"\b(approx|deg|e\.g|i\.e)\.", r"\1"),
)


def normalise(text: str) -> str:
    """Lower case, without Markdown or LaTeX, and with digits for number words."""
    plain = _NUMBER_WORDS.sub(lambda words: str(_value(words[0])), text.lower())
    for spelling, replacement in _SPELLINGS:
        plain = re.sub(spelling, replacement, plain)
    return re.sub(r"\b(?:negative|minus) (?=\d)", "-", plain).strip()


def _value(words: str) -> int:
    total = 0
    for word in re.findall(_WORD, words):
        if word == "hundred":
            total = max(total, 1) * 100
        else:  # "one eighty" is 180
            total = (100 * total if 0 < total < 4 and _WORDS[word] >= 10 else total) + _WORDS[word]
    return total


def find_quantities(sentence: str) -> list[Quantity]:
    return [Quantity(_degrees(found), *found.span()) for found in _QUANTITY.finditer(sentence)]


def _degrees(found: re.Match[str]) -> float:
    if found["degrees"]:
        other_end = found["from"] or found["low"] or found["either"] or found["degrees"]
        return (float(other_end) + float(found["degrees"])) / 2
    if found["radians"]:
        return math.degrees(float(found["radians"]))
    if found["turn"]:
        return _TURNS[found["turn"].replace("-", " ")]
    half_turns = float(found["times"] or 1) / float(found["under"] or 1) / float(found["over"] or 1)
    return -180 * half_turns if found["sign"] else 180 * half_turns
