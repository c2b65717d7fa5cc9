"""The angle that a model's answer concludes with.

Sentences are read from the last to the first, and the first that settles the matter wins: it
states an angle, or says that none can be found. Premises, denials and sums do not settle it.
"""

import math
import re
from dataclasses import dataclass
from typing import Literal

from orientprobe.answers.quantities import Quantity, find_quantities, normalise


@dataclass(frozen=True)
class Answer:
    status: Literal["angle", "undetermined", "no_answer"]
    stated: float | None = None  # degrees as said, whatever the direction
    clockwise: float | None = None  # 0 up to 360


_ROTATION = r"rotat|\bturn|\btilt|\banswer|clockwise|\bθ|theta"
_REFUSAL = re.compile(
    r"(?:cannot|can't|can not|could not|couldn't|unable to|not able to|impossible to|not possible|isn't possible"
    r"|no way to"
    r"|difficult to|hard to|not feasible to)(?: \S+){0,4}? ?(?:determin|calculat|provid|giv|tell|say|measur|know|find"
    r"|estimat|answer|comput|quantif|specif|ascertain|assess|judg|infer|identif)"
    r"|(?:not enough|insufficient|not have enough|n't have enough) (?:\w+ )?(?:information|context|data)"
    r"|\b(?:do not|don't) know|\bi(?:'m| am) not sure|indetermin|undetermin|(?:rotation|angle) is (?:unknown|unclear)"
    r"|(?:would|will) need (?:to know|more|additional)"
)
# The prompt's own "zero degrees when …", in the ways that models repeat it.
_PREMISE = re.compile(
    r"\b(?:if|given|since|as|because|assuming|know|known|knowing|stated?s?|where|with|when)\b(?:(?![,;]| then ).)*?"
    r"(?<![\d.])0(?:°| degrees?)(?: of rotation)?,? (?:when|if|being|as|corresponds?|means|represents?|is)\b[^,;]*"
    r"|\b(?:rotation(?: angle)?|it) (?:is|will be|would be)(?: \w+ (?:to be|as))? 0(?:°| degrees?) (?:when|if)\b[^,;]*"
    r"|(?<![\d.])0(?:°| degrees?) (?:corresponds?|represents?|would (?:be|mean)|being)\b[^,;]*"
    r"|\b(?:from|to|than|of|at) (?:the |its |an? )?(?:\w+ )?0(?:°|[ -]degrees?) (?:position|reference|orientation|mark)"
    r"|\((?:\D*)0(?:°| degrees?)(?: of rotation)?\)"
    r"|\b(?:if|when)\b[^,;]*\b(?:vertical|upright|horizontal),[^,;]*(?<![\d.])0(?:°| degrees?)"
    r"|\bif\b[^,;]* when the rotation is 0(?:°| degrees?)"
)
_CONDITION = re.compile(
    r"^\W*(?:(?:but|and|however|then),? )?(?:for (?:example|instance)|e\.g\.|if |suppose|let's assume|let us assume)"
)
_SETS_TO_WORK = re.compile(r"(?:in order )?to (?:determine|find|calculate|measure)")
_METHOD = re.compile(r"we can (?:calculate|determine|find) [^,]* by \w+ing (?!.*(?:giv|\bget|=|\bis\b))")
_CONCLUDES = re.compile(
    r"^\W*(?:so|therefore|thus|hence|this means|in conclusion|in this case|final|(?:the )?answer)\b"
)
_EXPLAINS = re.compile(
    r"^\W*(?:this|that|it) (?:is because|means that|is equivalent|is the same|can be seen|corresponds)"
)
_DENIED = re.compile(
    r"(?:\bnot|n't|\bnor|\bneither|\bnever|rather than|instead of|(?:greater|less|more|larger|smaller|other) than"
    r"|\b(?:multiply|divide|subtract|multiplying|dividing|subtracting)\b[^,.:=]*\b(?:by|from)|out of"
    r"|full (?:\w+ )?(?:is|of|has))"
    r"(?: (?:be|been|rotated|turned|by|at|an?|exactly|quite|equal|to))* ?$"
)
_ASIDE = re.compile(
    r"\([^()]*\)|,? (?:\bor\b|which|equivalent|because|since|meaning|as (?:its|it|the)|when|if|with|not)\b.*"
)
_COUNTER = re.compile(r"(?:counter|anti)[- ]?clockwise|\bccw\b|\bto the left\b|\bleftwards?\b")
_DIRECTION = re.compile(rf"{_COUNTER.pattern}|clockwise|\bcw\b|\bto the right\b")
_UNROTATED = re.compile(
    r"\b(?:is|was|has|have|are|appears?|seems?)(?: not|n't) (?:been |to be )?(?:rotated|turned)(?: at all)?"
    r"(?: clockwise)?(?:\W*$|,| (?:when )?compared| relative| in the)|\bno (?:\w+ )?rotation\b|\b(?:have"
    r"|in) the same orientation"
)


def parse_angle(text: str) -> Answer:
    """Read the angle that `text` concludes with. A range counts as its middle."""
    plain = normalise(text)
    if bare := re.fullmatch(r"\W*?(?:(?:the )?answer(?: is)?\W+?|about |approximately )?(-?\d+(?:\.\d+)?)\W*", plain):
        return _answer(float(bare[1]), counter=False)
    sentences = [part.strip() for part in re.split(r"(?<=[.!?])\s+|\n+", plain) if part.strip()]
    # A long text that stops mid-sentence ran out of tokens. What it had reached was working, not its conclusion.
    cut_off = len(plain) > 300 and not re.search(r"(?:[.!?)\]\"']|°|degrees|wise)$", plain)
    weaker: Answer | None = None
    refused = False
    for index in reversed(range(len(sentences) - cut_off)):
        sentence = _PREMISE.sub(" ", sentences[index])
        refusal = _REFUSAL.search(sentence)
        supposed = index > 0 and re.match("in th(is|at) case", sentence) and _CONDITION.match(sentences[index - 1])
        conditional = supposed or _CONDITION.match(sentence) or _METHOD.search(sentence)
        said = None if conditional or sentence.endswith("?") else _stated(sentence[refusal.end() if refusal else 0 :])
        if said:
            about_rotation = re.search(_ROTATION, sentence) or _CONCLUDES.match(sentence) or len(sentences) == 1
            # A caveat after a stated rotation does not take it back; a refusal after working does.
            if refused and not (about_rotation and len(sentences) <= 3):
                break
            if about_rotation and not (_EXPLAINS.match(sentence) and index == 1 and _stated(sentences[0])):
                return _directed(said, sentence, sentences[index + 1 :])
            if not cut_off and (index == 0 or index >= len(sentences) - 2):
                weaker = weaker or _directed(said, sentence, [])
        elif refusal and not weaker:
            if before := None if conditional else _stated(sentence[: refusal.start()]):
                return _directed(before, sentence, [])
            refused = True
        elif not conditional and not refused and _UNROTATED.search(sentence):
            weaker = weaker or _answer(0, counter=False)
        if index < len(sentences) - 3 and (cut_off or _SETS_TO_WORK.match(sentences[index])):
            break
    if weaker:
        return weaker
    if refused:
        return Answer("undetermined")
    if len(sentences) <= 2 and re.search(r"(?<!not )(?<!n't )\bupside[- ]down", plain):
        return _answer(180, counter=False)
    return Answer("no_answer")


def _stated(sentence: str) -> Quantity | None:
    """The angle that one sentence asserts."""
    if "=" in sentence:
        head, _, result = sentence.rpartition("=")
        bare = re.fullmatch(r"\s*(-?\d+(?:\.\d+)?)\W*", result)
        if bare and re.search(_ROTATION, head):
            return Quantity(float(bare[1]), len(head) + 1, len(sentence))
        sentence = " " * (len(head) + 1) + result
    found = [
        quantity
        for quantity in find_quantities(sentence)
        if not _DENIED.search(sentence[: quantity.start]) and not _in_sum(sentence, quantity)
    ]
    if not found:
        bare = re.search(
            r"(?:rotation|angle|answer)(?: \w+){0,3}?(?: is|:)(?: about| approximately)? (-?\d+(?:\.\d+)?)\W*$",
            sentence,
        )
        return Quantity(float(bare[1]), *bare.span(1)) if bare else None
    # The first angle after the last word for rotation that has one; later ones restate or explain it.
    main = _ASIDE.sub(lambda aside: " " * len(aside[0]), sentence)
    for clause in (main, sentence):
        visible = [quantity for quantity in found if clause[quantity.start : quantity.end].strip()]
        for cue in reversed(list(re.finditer(r"rotat|\bturned|\banswer|\bso\b|\bactually\b", clause))):
            if after := [quantity for quantity in visible if quantity.start > cue.start()]:
                return after[0]
    return found[0] if re.search(r"\bor\b|\(|equivalent", sentence) else found[-1]


def _in_sum(sentence: str, quantity: Quantity) -> bool:
    before, after = sentence[: quantity.start], sentence[quantity.end :]
    return bool(re.search(r"(?:[+*/×]|\S -|(?:sin|cos|tan)\() ?$", before) or re.match(r" ?[+*/×]| - \d", after))


def _directed(said: Quantity, sentence: str, later: list[str]) -> Answer:
    """Take the direction just after the angle, else the last before it, else one in a later sentence."""
    after = re.split(r"\d|\bnot\b|\bor\b|rather than|instead of", sentence[said.end :])[0]
    before = re.sub(r"\bnot (?:rotated )?\S*wise", "", sentence[: said.start])
    remarks = [
        part
        for part in later
        if re.search(r"rotation is|direction", part) and not re.search(r"\d|\bnot\b|\bor\b", part)
    ]
    words = [*_DIRECTION.findall(after), *reversed(_DIRECTION.findall(before)), *_DIRECTION.findall(" ".join(remarks))]
    return _answer(said.degrees, counter=bool(words and _COUNTER.fullmatch(words[0])))


def _answer(degrees: float, counter: bool) -> Answer:
    if not math.isfinite(degrees):
        return Answer("no_answer")
    # "-30°, that is, counter-clockwise" says one thing twice.
    return Answer("angle", float(degrees), (-abs(degrees) if counter else degrees) % 360 + 0.0)
