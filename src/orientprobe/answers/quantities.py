"""Finds the angles in a text, however they are written: digits, words, ranges, sums, radians, turns or clock hours."""

import math
import re
from typing import NamedTuple

WIDEST_RANGE = 45  # degrees. A wider one only bounds the angle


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
NUMBER_WORDS = re.compile(rf"\b(?:a (?=hundred))?{_WORD}(?:(?:(?<=hundred) and |[ -]){_WORD})*")
NUMBER = r"(?:\d{1,9}(?:\.\d+)?|\.\d+)"
_DEGREES = r"(?:°|-degrees?\b)"
_WAY = r"(?:counter)?clockwise"
_PARTS = {"half": 2, "halve": 2, "third": 3, "quarter": 4, "fourth": 4, "sixth": 6, "eighth": 8}
_QUANTITY = re.compile(
    rf"(?<![\w./])(?:(?:(?P<count>\d)[ -])?(?P<part>{'|'.join(_PARTS)})s?|(?P<above>\d)/(?P<below>[1-9]\d?))[ -]"
    rf"(?:of )?(?:an? )?(?:(?:full |{_WAY} )?(?:turn|rotation|circle|revolution)s?\b|(?P<right>right angle)"
    rf"|(?<=of )(?P<whole>{NUMBER})°)"
    rf"|(?<![\w.])(?P<first>{NUMBER})°? (?P<operator>minus|plus|\+|-) (?:an additional |another )?(?P<second>{NUMBER})°"
    rf"|(?<![\w.])(?:between (?P<from>-?{NUMBER})°? and |(?<!from )(?P<low>-?{NUMBER})°?(?: ?- ?| to ))?"
    rf"(?P<degrees>-?{NUMBER})(?:{_DEGREES}|(?= {_WAY})|(?=(?:,? or |, |/)(?:-?{NUMBER}(?:,? or |, "
    rf"|/)){{0,9}}-?{NUMBER}°))"
    rf"|(?<![\w.])(?P<sign>-)?(?:(?P<times>{NUMBER})(?:/(?P<under>[1-9]\d*))? ?\*? ?)?π(?: ?/ "
    r"?(?P<over>[1-9]\d*))?(?: rad(?:ians?)?\b)?"
    rf"|(?<![\w./])(?P<radians>-?{NUMBER}) ?rad(?:ians?)?\b"
    r"|\bfrom (?:the |about )?(?P<hour>1?\d) o'clock(?: position)? to (?:the |about )?(?P<later>1?\d) o'clock"
    r"|\ba right angle\b"
)
_SPELLINGS = (
    (r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"\1/\2"),
    (r"\\[,;:! ]|~(?=\D)", " "),
    (r"\^ ?\{?\\circ\}?|\\(?:text)?degree|&deg;|[º˚∘度]", "°"),
    (r"\\?(?<![a-z])pi\b", "π"),
    (r"\\\*|\\times|\\cdot", "×"),
    (r"\\pm|\+/-|\+-|plus or minus|give or take", "±"),
    (r"\\(?:boxed|text(?:bf)?|mathrm|mathbf)|\\[()\[\]]|[{}$`^#~]|\*\*|__|(?<!\S)\*(?=\S)|(?<=\S)\*(?![^\s.,])", ""),
    (r"\\approx|≈", "="),
    (r"\s*—\s*(?=[a-z])|(?<=[a-z°]) [–-] (?=[a-z])", "; "),
    (r"[−–—‑]", "-"),
    (r"’", "'"),
    (r"¼", "1/4"),
    (r"½", "1/2"),
    (r"¾", "3/4"),
    (r"(?<=\d),(?=\d{3}\b)", ""),
    (r"(?<=\d),(?=\d{1,2}(?:°| deg))", "."),
    (r"[^\S\n]+", " "),
    (r"\b(approx|e\.g|i\.e|vs)\.", r"\1"),
    (r"(?<=\d) \((or -?[\d.]+)\)", r" \1"),
    (r"(?<=\d)[ -]?(?:°|degrees?\b|degs?\b(?:\.(?= [a-z]*wise))?)(?: degrees?\b)?", "°"),
    (rf"(?<=\d)°? ?\(?± ?{NUMBER}°?\)?|(?<=°), ± ?{NUMBER}°?", "°"),
    (r"°+(?: degrees?\b)?", "°"),
    (rf"(?:(?<=\bby )|(?<=\bis )|(?<=ted )|^)± ?({NUMBER}°)", r"\1 or -\1"),
    (rf"± ?{NUMBER}°", ""),
    (r"\b(?:counter|anti)[- ]?clock[- ]?wise|\b[ac]cw\b", "counterclockwise"),
    (r"\bcw\b|\bclock[- ]wise", "clockwise"),
    (r"(?<![\d°] )\b(?:negative|minus) (?=\d)", "-"),
    (r"(?m)^ ?(?:[-•*] |(?:step )?\d{1,2}[.):] (?=[a-z]))|</s>", ""),
    (r"(?<![\w'(.])([a-h])[.):] (?=-?\d)", r"(\1) "),
)


def normalise(text: str) -> str:
    """Lower case, without Markdown, LaTeX or tolerances, and with one spelling for numbers, degrees and directions."""
    plain = NUMBER_WORDS.sub(lambda words: str(value_of(words[0])), text.lower())
    for spelling, replacement in _SPELLINGS:
        plain = re.sub(spelling, replacement, plain)
    return plain.strip()


def value_of(words: str) -> int:
    total = 0
    for word in re.findall(_WORD, words)[:6]:
        if word == "hundred":
            total = max(total, 1) * 100
        else:  # "one eighty" is 180
            total = (100 * total if 0 < total < 4 and _WORDS[word] >= 10 else total) + _WORDS[word]
    return total


def find_quantities(text: str) -> list[Quantity]:
    """A range that only bounds the angle has NaN."""
    return [Quantity(_degrees(found), *found.span()) for found in _QUANTITY.finditer(text)]


def _degrees(found: re.Match[str]) -> float:
    if found["part"] or found["above"]:
        share = int(found["count"] or found["above"] or 1) / (_PARTS.get(found["part"]) or int(found["below"]))
        return share * (90 if found["right"] else float(found["whole"] or 360))
    if found["operator"]:
        first, second = float(found["first"]), float(found["second"])
        if found["operator"] == "-" and first < second:
            return _middle(first, second)
        return first + second if found["operator"] in ("plus", "+") else first - second
    if found["degrees"]:
        return _middle(float(found["from"] or found["low"] or found["degrees"]), float(found["degrees"]))
    if found["radians"]:
        return math.degrees(float(found["radians"]))
    if found["hour"]:
        return 30 * ((int(found["later"]) - int(found["hour"])) % 12)
    if "π" not in found[0]:
        return 90
    half_turns = float(found["times"] or 1) / float(found["under"] or 1) / float(found["over"] or 1)
    return -180 * half_turns if found["sign"] else 180 * half_turns


def _middle(low: float, high: float) -> float:
    return (low + high) / 2 if abs(high - low) <= WIDEST_RANGE else math.nan
