"""The angle that a model's answer concludes with. docs/method.md gives the order in which its claims count."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from orientprobe.answers.claims import Claim, Weight, claim_of, directions_in, says_it_is_turned, settle, supposes
from orientprobe.answers.markup import parts_of
from orientprobe.answers.quantities import NUMBER, find_quantities, normalise
from orientprobe.answers.wording import CHANGES_ITS_MIND, NEGATION, REFUSAL

Status = Literal["angle", "undetermined", "unclear", "no_answer"]
LONG = 300  # characters, from which a text is taken to be working toward its answer
LONGEST_SENTENCE = 2000  # characters. A longer one is a model in a loop


@dataclass(frozen=True)
class Answer:
    status: Status
    stated: float | None = None  # degrees as said, whatever the direction
    clockwise: float | None = None  # 0 up to 360


_METHOD = re.compile(r"we can (?:calculate|determine|find) [^,]* by \w+ing (?!.*(?:giv|\bget|=|\bis\b))")
_EXPLAINS = re.compile(r"\W*(?:this|that|it) (?:is because|means|is equivalent|is the same|can be seen|corresponds)")
_FLAT = re.compile(r"\b(?:turns|rotates|turned|rotated|rotation is|answer)\b")
_ONLY_SUGGESTS = re.compile(r", which (?:suggests|is the reference)\b")
_REVISES = re.compile(
    r"\b(?:actually|really|wait|however|but|closer|again|re-?\w+ing|correction|instead|total|final)\b|="
)
_BARE = re.compile(rf"\W*?(?:about |approximately |roughly |around )?(-?{NUMBER})(?: (\w*wise|left|right))?\W*")
_LABEL = re.compile(
    r"\W*(?:option |choice )?(?:\(?([a-h])\b(?! [a-z\d])|(?:\(|(?<=option )|(?<=choice ))(\d)\b(?![.°]))"
)
_CHOOSES = re.compile(r"\b(?:answer|choice|option) (?:is|would be)\W*?((?:option )?\(?[a-h]\)?)\W*$")
_LABELLED = re.compile(r"\(([a-h\d])\)[:,]? (?=-?\d)|option \(?([a-h])\)?\W+(?=-?\d)")
_OPTION_LINE = re.compile(r"^\(([a-h\d])\) [^\n:;]{1,80}$", re.MULTILINE)
_ESTIMATES = re.compile(r"\b(?:approximately|roughly|about|around|closer to) (?:an? )?\d")
_REVIEWED = re.compile(r"(?:\(\w\) )?([a-z \"']{0,40}?)(\d+)°[a-z \"']{0,20}:")


def parse_angle(text: str, cut_off: bool | None = None) -> Answer:
    """Read the angle that `text` concludes with.

    cut_off: whether the model ran out of tokens. By default, a long text that stops mid-sentence did.
    """
    prose, declared = map(normalise, parts_of(text))
    if not declared and (_LABEL.fullmatch(prose.rstrip(").")) or re.fullmatch(r"[\[#]\d\]?|\d\)", text.strip())):
        return Answer("no_answer")
    if not declared and _BARE.fullmatch(prose):
        declared = prose
    if headline := _headline(prose):
        prose = prose[headline.start() :]
    # A heading and its short line are one sentence.
    split = re.split(r"(?<=[.!?])\s+|\n+", re.sub(r": ?\n\s*(?=[^\n]{0,40}$)", ": ", prose, flags=re.MULTILINE))
    sentences = [each.strip() for each in split if each.strip() and len(each) <= LONGEST_SENTENCE]
    if cut_off is None:
        cut_off = not declared and len(prose) > LONG and _stops_short(prose, sentences)
    if cut_off and sentences and not re.search(r"[.!?]$", prose):
        if declared and prose.endswith(declared) and declared[-1].isdigit():
            declared = ""  # "18" may have been on its way to "180"
        if len(sentences) > 1 or not re.search(r"°.*(?:wise|[,;])", sentences[0]):
            sentences.pop()
    claims = _claims(sentences)
    if headline and 0 not in claims and re.search(rf"{NEGATION.pattern}|\bnone\b", headline[0]):
        # After "(4) None of these", it goes through the options. Only an estimate is an angle of its own.
        claims = {index: claim for index, claim in claims.items() if _ESTIMATES.search(sentences[index])}
    final = _declared(declared, prose, claims) or (_from_headline(sentences, claims) if headline else None)
    final = final or _from_prose(sentences, claims, cut_off)
    if final is None:
        refused = any(REFUSAL.search(each) for each in (sentences[-3:] if len(prose) > LONG else sentences))
        return Answer("undetermined" if refused else "no_answer")
    final = _directed(final, claims, sentences)
    return Answer("unclear") if math.isnan(final.stated) else Answer("angle", float(final.stated), final.clockwise)


def _stops_short(prose: str, sentences: Sequence[str]) -> bool:
    if not sentences or not prose.endswith(sentences[-1]):
        return True
    if re.search(r"(?:[.!?)\]\"'°]|wise)$", prose) or _CHOOSES.search(prose):
        return False
    last = claim_of(sentences[-1])
    return not (last and last.weight == Weight.CONCLUSION and not prose[-1].isdigit())


def _claims(sentences: Sequence[str]) -> dict[int, Claim]:
    """By sentence."""
    claims = {}
    goes_through_options = len({found[0] for each in sentences for found in _LABELLED.finditer(each)}) > 2
    # As in "It turns 45°: no, that is too little. It turns 90°: yes".
    reviewed = {found.groups() for each in sentences if (found := _REVIEWED.match(each))}
    wordings = Counter(words for words, _ in reviewed)
    for index, sentence in enumerate(sentences):
        if (found := _REVIEWED.match(sentence)) and wordings[found[1]] > 1:
            continue
        follows_a_supposition = index and re.match("in th(is|at) case", sentence) and supposes(sentences[index - 1])
        if follows_a_supposition or _METHOD.search(sentence) or (goes_through_options and _LABELLED.match(sentence)):
            continue
        if refusal := REFUSAL.search(sentence):  # "I cannot tell exactly, but about 30°", or the other way round
            after = re.split(r",|;|\bbut\b|$", sentence[refusal.end() :], maxsplit=1)[1]
            claim = claim_of(after) or claim_of(sentence[: refusal.start()])
        else:
            claim = claim_of(sentence)
        if claim and _EXPLAINS.match(sentence) and index == 1 and 0 in claims:
            claim = claim._replace(weight=Weight.MENTION)
        elif claim and claim.weight == Weight.ROTATION and index and "=" in sentences[index - 1]:
            claim = claim._replace(weight=Weight.CONCLUSION)  # the result of the working
        if claim:
            claims[index] = claim
    return claims


def _declared(declared: str, prose: str, claims: dict[int, Claim]) -> Claim | None:
    if not declared and (chosen := _CHOOSES.search(prose)):
        declared = chosen[1]
    label = _LABEL.match(declared)
    if bare := None if label else _BARE.fullmatch(declared):
        declared = f"{bare[1]}° {bare[2] or ''}"
        others = {index: claim for index, claim in claims.items() if claim.stated != float(bare[1])}
        if re.fullmatch("[1-5]", bare[1]) and others:  # an option's number
            label, declared = _LABEL.match(f"({bare[1]})"), ""
            for index in claims.keys() - others.keys():
                del claims[index]
    if claim := claim_of(re.split(r"\.\s", declared)[0]) if len(declared) <= LONGEST_SENTENCE else None:
        return claim if claim.weight == Weight.CORRECTION else claim._replace(weight=Weight.CONCLUSION)
    return _option_with(label[1] or label[2], prose) if label else None


def _option_with(label: str, prose: str) -> Claim | None:
    """The angle that the text last writes after this letter or number."""
    for found in reversed(list(_LABELLED.finditer(prose))):
        option = re.split(r"[\n:;]|\.\s|,| \(", prose[found.end() :][:80])[0]
        if (found[1] or found[2]) == label and find_quantities(option):
            return claim_of(option)
    return None


def _headline(prose: str) -> re.Match[str] | None:
    """An option on a line of its own at the start, as in "(2) It turns 90°", unless it is the first of a list."""
    lines = _OPTION_LINE.finditer(prose)
    first, others = next(lines, None), {each[0] for each in lines}
    if not first or not re.fullmatch(r"(?:[^\n]*:\n)?", prose[: first.start()]):
        return None
    return first if not others or first[1] not in "a1" or first[0] in others else None


def _from_headline(sentences: Sequence[str], claims: dict[int, Claim]) -> Claim | None:
    """It is the answer, and what follows only explains it."""
    headline = claims.get(0)
    if not (headline and (headline.weight >= Weight.ROTATION or headline.in_words)):
        return None
    numbers = {index: each for index, each in claims.items() if each.weight >= Weight.ROTATION and not each.in_words}
    last_said = max((index for index, each in numbers.items() if each.agrees_with(headline)), default=0)
    others = [each for index, each in numbers.items() if index > last_said]
    if others and CHANGES_ITS_MIND.search(" ".join(sentences[last_said + 1 :])):
        return None
    is_belied = any(each.weight == Weight.CONCLUSION for each in others)
    return headline._replace(stated=math.nan) if is_belied else headline


def _from_prose(sentences: Sequence[str], claims: dict[int, Claim], cut_off: bool) -> Claim | None:
    # An angle that is only mentioned on the way, such as that of a leg, is working.
    counted = {
        index: claim
        for index, claim in claims.items()
        if claim.weight > Weight.MENTION or claim.in_words or index == 0 or index >= len(sentences) - 2
    }
    # Words such as "upright" only describe a picture, if a number follows them.
    numbered = [index for index, claim in counted.items() if claim.weight >= Weight.ROTATION and not claim.in_words]
    last_number = max(numbered, default=0)
    counted = {index: claim for index, claim in counted.items() if not claim.in_words or index >= last_number}
    if cut_off:  # what it had reached was working too, unless it began with its answer or had just concluded
        opening = counted.get(0)
        began_with_it = opening and opening.weight >= Weight.ROTATION
        counted = {
            index: claim
            for index, claim in counted.items()
            if claim.weight >= Weight.ROTATION and (began_with_it or index >= len(sentences) - 3)
        }
    if not counted:
        return None
    final = settle(list(counted.values()))
    place = max((index for index, claim in counted.items() if claim.agrees_with(final)), default=max(counted))
    later = [claim for index, claim in counted.items() if index > place and claim.weight >= Weight.ROTATION]
    # A flat opening statement stands against a different conclusion, unless the answer says that it changed its mind.
    opening = counted.get(0)
    is_flat = opening and opening.weight >= Weight.ROTATION and _FLAT.search(sentences[0])
    if opening and is_flat and not opening.agrees_with(final) and not _REVISES.search(" ".join(sentences)):
        return final._replace(stated=math.nan)
    numbers = [claim for claim in claims.values() if not claim.in_words]
    # It went on to another angle without saying that it had changed its mind, or its words belie its last number.
    if later or (final.in_words and numbers and not numbers[-1].agrees_with(final)):
        return final._replace(stated=math.nan)
    rest = sentences[place + 1 :]
    if any(map(REFUSAL.search, rest)):  # a caveat does not take an angle back, but a refusal after working does
        began_with_it = 0 in counted and not _ONLY_SUGGESTS.search(sentences[0])
        is_caveat = len(sentences) <= 3 or began_with_it or re.search(r"\b(?:estimat|approximat|rough)", " ".join(rest))
        if final.weight == Weight.MENTION or not is_caveat:
            return None
    if final.in_words and any(says_it_is_turned(each, final.stated) for each in sentences[place * bool(numbers) :]):
        return None
    return final


def _directed(final: Claim, claims: dict[int, Claim], sentences: Sequence[str]) -> Claim:
    """A summing-up often drops the direction, which then comes from what was said before."""
    if final.sign or final.stated <= 0 or final.stated % 180 == 0 or math.isnan(final.stated):
        return final
    directed = [claim for claim in claims.values() if claim.sign]
    same = [claim for claim in directed if abs(claim.stated - final.stated) < 0.51]
    direct = [claim for claim in same if claim.weight != Weight.CORRECTION]
    if direct:
        found = settle(direct)
        return final._replace(sign=found.sign, stated=final.stated if found.sign else math.nan)
    if any(claim.agrees_with(final._replace(sign=1)) for claim in directed):
        return final
    signs = {sign for sentence in sentences for sign in directions_in(sentence)}
    if len(signs) > 1 or (same and signs != {-1}):
        return final._replace(stated=math.nan)
    return final._replace(sign=signs.pop() if signs else 0)
