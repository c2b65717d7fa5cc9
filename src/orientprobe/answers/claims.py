"""What one sentence asserts about the rotation.

A sentence is split into statements, and those into clauses. An angle counts only if nothing in its clause denies it,
supposes it or makes it a bound.
"""

import math
import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from orientprobe.answers.quantities import NUMBER, Quantity, find_quantities
from orientprobe.answers.wording import CONCLUDES, NEGATION, SUPPOSES, TURNED_DOWN
from orientprobe.core.angles import wrap


class Weight(IntEnum):
    MENTION = 1  # of some angle, or a word such as "upright"
    CORRECTION = 2  # the turn that would set the picture right
    ROTATION = 3
    CONCLUSION = 4


class Claim(NamedTuple):
    stated: float  # NaN for alternatives that differ
    sign: int  # 1 for clockwise, -1 for counterclockwise, and 0 if unsaid
    weight: Weight
    in_words: bool = False

    @property
    def clockwise(self) -> float:
        # "-30°, that is, counterclockwise" says one thing twice.
        return (-abs(self.stated) if self.sign < 0 else self.stated) % 360 + 0.0

    def agrees_with(self, other: "Claim") -> bool:
        if abs(wrap(self.clockwise - other.clockwise)) < 0.51:
            return True
        return self.stated == other.stated and not (self.sign and other.sign)


_TURNS = r"rotat|\bturn|\btilt|\blean|\bspun|\bskew|\bflipped|\bslant"
_ROTATION = re.compile(rf"{_TURNS}|clockwise|\banswer|θ|theta|\bestimat|\bguess|\borientation|o'clock")
# The prompt's own "zero degrees when …", in the ways that models repeat it.
_PREMISE = re.compile(
    r"\b(?:if|given|since|as|because|assuming|know|known|knowing|stated?s?|where|with|when)\b(?:(?![,;]"
    r"| then ).){0,200}?"
    r"(?<![\d.])0°(?: of rotation)?,? (?:when|if|being|as|corresponds?|means|represents?|is)\b[^,;]*"
    r"|\b(?:rotation(?: angle)?|it) (?:is|will be|would be)(?: \w+ (?:to be|as))? 0° (?:when|if)\b[^,;]*"
    r"|(?<![\d.])0° (?:corresponds?|represents?|would (?:be|mean)|being)\b[^,;]*"
    r"|\b(?:from|to|than|of|at|be|as) (?:the |its |an? )?(?:\w+ )?0° (?:\w+ing )?"
    r"(?:position|reference|orientation|mark)"
    r"|\b(?:if|when)\b[^,;]{0,200}\b(?:vertical|upright|horizontal),[^,;]*(?<![\d.])0°"
    r"|\bif\b[^,;]{0,200} when the rotation is 0°"
)
_STATEMENTS = re.compile(
    r";|(?=\b(?:but|however|therefore|thus|hence)\b)|(?<=,) (?=so\b|yet\b)|(?= so (?:it|the|i|we|you)\b)"
    r"|(?= and (?:so|it(?! will| would| becomes)|is|has|was|needs?|should|would|must|to|you)\b)"
)
_CLAUSES = re.compile(
    r",(?! (?:or )?-?\d| or\b| (?:counter)?clockwise)|(?<!direction):(?! ?\(?(?:[a-h]\) )?-?\d)"
    r"|(?=\b(?:because|since|while|whereas|although|though|which|when|if|unless|whether|rather than|instead of"
    r"|as opposed to|such as|unlike|with (?:the|its|no)|without|as (?:the|its|it|each|there)|meaning|i\.e|that is)\b)"
)
_DISMISSES = re.compile(
    r"\b(?:other|remaining|rest of the) (?:\w+ )?(?:choices?|options?|rules?|angles|answers|rotations|1)\b"
)
_LISTS = re.compile(r"\b(?:options|choices|possibilities|candidates)(?: \w+){0,2}(?: are| include|:)")
_ASIDE = re.compile(
    r"^\W*(?:when|if|unless|whether|rather than|instead of|as opposed|such as|unlike|like|e\.g|for (?!a total))"
)
_NOT_THE_ANGLE = re.compile(
    r"(?:\bthan|\bexceed\w*|\bunder|(?<!flipped )(?<!turned )\bover|\bbelow|\babove|\bbeyond|\bpast|\bshort of|\bshy of"
    r"|\bat (?:least|most)|\bup to|\bwithin|\b(?:multiples?|increments?|steps?|units|out|fraction|error) of|[<>≤≥]"
    r"|\b(?:each|every)(?: \w+){0,2}|\b(?:multipl|divid|subtract|add)\w*\b[^,.:=]*|\bfrom|\bafter"
    r"|\bfrom [1-9]\d*° to|\b(?:anywhere|somewhere|ranges?) from [^,]* to"
    r"|\b(?:full|complete) (?:\w+ )?(?:is|of|has|equals)|\bwould (?:\w+ )?(?:need|require|mean|take|imply)\b.*)"
    r"(?: (?:be|by|an?|the|about|approximately|roughly|full|complete|exactly|or equal to))* ?$"
)
_REJECTED_AFTER = re.compile(
    r"\b(?:would|could)(?! (?:\w+ ){0,3}(?:best|correct|match|explain|fit|consistent|most|closest|reasonable|account"
    r"|my))"
    rf"|{TURNED_DOWN}"
    r"|^ (?:or (?:more|less)|at (?:least|most))|^(?: \w+){0,2} (?:means|involves|refers to"
    r"|symmetry|away|short|apart)\b"
)
# An angle that is the subject of its clause counts only if what is said of it is approving.
_OPENS_ITS_CLAUSE = re.compile(r"\W*(?:(?:so|hence|thus|therefore|and|but|then|while)\W+)*(?:an? |the )?(?:\w+ of )?")
_PREDICATE = re.compile(
    r"(?: (?:\w*wise|turn|rotation|angle|option))* (?:can|may|might|has|\w+s)\b(?<!towards)(?<! as)"
)
_APPROVES = re.compile(
    r"\b(?:best|correct|right|match|fit|explain|consistent|close|likel|answer|reasonable|plausible|observed|applied"
    r"|occurred|visible|evident|shown|seen|estimate|account|describe|correspond|align|rotation|present)"
)
_OPERATOR_BEFORE = re.compile(r"(?:(?:[+*×]|\S -|(?:sin|cos|tan) ?\(?) ?|/ |[^\d°]/|/(?=π)).$")
_OPERATOR_AFTER = re.compile(r" ?(?:[+*×]|/ ?\d+(?![\d°/]))| - \d")
_IN_PASSING = re.compile(
    r"^\W*(?:because|since|as|with|while|whereas|although|though|which is (?:close|near|almost|about))\b"
    r"|\b(?:at first|initially|(?:might|may|could) (?:think|seem|appear|look)|i considered|first guess|tempt\w+)\b"
)
_OF_A_PART = re.compile(r"\bangle (?:between|formed|of (?:the|its) (?!rotation|tilt|image|picture))|\bmakes?\b")
_RESTORES = re.compile(
    r"\b(?:to|would|will) (?:undo|restore|correct|fix|straighten|level|reverse|right)\b|\b(?:rotat"
    r"|turn)\w*(?: \S+){0,5} back\b"
    r"|\b(?:undo|restore|correct|fix|straighten)(?:e?s)? (?:it|this|that|the (?:image|picture|photo|orientation))\b"
    r"|\b(?:needs|requires) an? [^,;]*(?:rotation|turn)\b(?!.*\bsecond\b)|^\W*(?:rotate|turn) (?:it"
    r"|the \w+)\b(?!.*\bsecond\b)"
    r"|\b(?:gives?|yields?|recovers?|matches) the (?:original|upright|first)"
    r"|\bcorrecti(?:on|ve)\b(?!:)|\b(?:to|would|will) (?:\w+ ){1,7}(?:upright|right[ -](?:side|way)[ -]up|correctly"
    r"|properly)"
    r"(?<!compared to upright)(?<!relative to upright)"
    r"|\b(?:makes?|brings?|puts?|becomes?|returns?)(?: \w+){0,4} (?:upright|normal)"
    r"|\bto (?:match|return|get back|bring|align)(?: \w+){0,5} (?:first|original|normal|reference)\b(?!.*\bsecond)"
    r"|\b(?:should|needs? to|has to|ought to) (?:be (?:rotated|turned)|rotate|turn)\b(?!.*\bsecond\b)"
)
_COMPARES = re.compile(
    r"\b(?:compared|relative|with respect|in comparison) to[^,;]*|(?:appear|seem|look)s? to\b"
    r"|\b(?:left|top|bottom)[ -]to[ -]right"
)
# A turn that leads to the second picture is the rotation itself, and so is one that has happened.
_LEADS_ON = re.compile(
    r"\bto (?:match|reach|get|obtain|become|achieve|produce|look like)(?:(?! first| original| from)(?: \w+)){0,8}"
    r" (?:second|2nd|(?:right|rotated) (?:image|picture))\b|\bto get there\b"
    r"|\b(?:has|have)(?: been)? (?:rotated|turned) [^,]{0,40}\bfrom [^,]{1,60} to (?:an?|the|\w+ing|upright)\b"
)
_WAY = re.compile(
    rf"(?:counter)?clockwise|(?:(?<=°)|(?<=turn)|(?<=angle))(?: rotation| turn)? (?:to(?:wards?)? (?:the|its) )?"
    rf"(?:left|right)(?:wards?)?\b(?![ -]side)|(?:{_TURNS})\w*(?: it| the \w+| \w+ly| over)? "
    r"(?:to(?:wards?)? (?:the|its) )?(?:left|right)(?:wards?)?\b(?![ -](?:side|angle))"
    r"|\b(?:left|right)(?:ward)? (?:rotation|turn|tilt)|direction(?: is|:)? (?:to the )?(?:left|right)"
)
_BARE = re.compile(
    rf"(?:(?:rotation|angle|answer|θ|tilt)(?: \S+){{0,4}}?(?: is| of|:| ?=)|(?:rotated|turned"
    rf"|tilted)(?: \w+wise)?(?: by)?)"
    rf"(?: about| approximately| roughly| around)? ?(-?{NUMBER})\W*$"
)
_UNTURNED = re.compile(
    r"(?:\b(?:is|was|has|have|are|appears?|seems?)(?: not|n't)|(?:\bnot|n't) (?:appear|seem|look)|^\W*not) "
    r"(?:been |to be |to have been )?(?:rotated|turned|tilted|moved|changed)(?: at all| clockwise)?"
    r"(?:\W*$| (?:compared|relative|in the|in any|from|and)\b)|\brotation(?: is|:) none|\bunrotated|\bunchanged\W*$"
    r"|\bno (?:(?:visible|noticeable|apparent|discernible|clear|significant) )?(?:rotation|tilt|change|difference)\b"
    r"(?! (?:in|of|to) (?!(?:the |its )?(?:orientation|rotation|angle|position)))"
)
_UPRIGHT = re.compile(
    r"(?:\b(?:is|are|appears?|seems?|looks?|remains?|stands?|it's)|^\W*)(?: ?(?:to be|already|still|\w+ly|in (?:an|its)"
    r"|normal|correct))* ?(?:upright|right[ -]side[ -]up|identical|the same as the first|correctly oriented"
    r"|oriented correctly)"
    r"|\b(?:have|has|in|share|show) (?:the same|(?:its|the) (?:normal|natural|usual|correct)) orientation"
)
_UPSIDE_DOWN = re.compile(r"\bupside[- ]down|\bis (?:\w+ly )?inverted")
_OF_THE_REFERENCE = re.compile(r"\b(?:first|1st|original|reference|image 1|originally|normally|usually|background)\b")
_TURNED_SOMEHOW = re.compile(r"\b(?:rotated|turned|tilted|leans?|leaning|sideways|on (?:its|their) side|except|mirror)")


def statements_of(sentence: str) -> list[str]:
    """Those that assert something."""
    sentence = _without_asides(_PREMISE.sub(" ", sentence))
    if sentence.rstrip().endswith("?"):
        return []
    statements = [each for each in _STATEMENTS.split(sentence) if each.strip()]
    supposed = next((index for index, each in enumerate(statements) if supposes(each)), None)
    return statements[:supposed]


def supposes(text: str) -> bool:
    return bool(SUPPOSES.match(text) and not _restores(text))


def _restores(statement: str) -> bool:
    return bool(_RESTORES.search(_COMPARES.sub(" ", statement)) and not _LEADS_ON.search(statement))


def _without_asides(sentence: str) -> str:
    """A bracket's angle gives way to one outside it, unless it is offered as an alternative."""
    outside = bool(find_quantities(re.sub(r"\([^()]*\)", "", sentence)))

    def kept(aside: re.Match[str]) -> str:
        if aside[1].startswith("or ") or not (outside or re.search(r"(?<![\d.])0°", aside[1])):
            return f" {aside[1]}"
        return " " + "".join(re.findall(r"^(?:counter)?clockwise|^(?:to the )?(?:left|right)$", aside[1]))

    return re.sub(" +", " ", re.sub(r" \(([^()]{2,})\)(?! ?[*×/=])", kept, sentence))


def claim_of(sentence: str) -> Claim | None:
    """The one that counts most. Of equals that differ, a later conclusion wins, and otherwise none does."""
    claims = [claim for statement in statements_of(sentence) for claim in _claims_in(statement)]
    return settle(claims) if claims else None


def settle(claims: list[Claim]) -> Claim:
    weight = max(claim.weight for claim in claims)
    best = [claim for claim in claims if claim.weight == weight]
    if weight == Weight.CONCLUSION:
        best = [claim for claim in reversed(best) if claim.agrees_with(best[-1])] or best[-1:]
    best = [claim for claim in best if not claim.in_words] or best
    if not all(first.agrees_with(second) for first in set(best) for second in set(best)):
        return Claim(math.nan, 0, weight)
    return next((claim for claim in best if claim.sign), best[0])


def _claims_in(statement: str) -> Iterator[Claim]:
    if _DISMISSES.search(statement) and not re.search(r"\b(?:than|unlike|among|over|out) the other", statement):
        return
    restores, concludes, about_rotation = _restores(statement), False, False
    clauses = _CLAUSES.split(statement)
    for index, clause in enumerate(clauses):
        concludes = concludes or bool(CONCLUDES.search(",".join(clauses[max(index - 1, 0) : index + 1])))
        in_passing = _IN_PASSING.search(clause)
        if (_ASIDE.match(clause) and not restores) or _LISTS.search(clause):
            continue
        if index and re.match(r"\W*which would\b", clause) and NEGATION.search(",".join(clauses[:index][-2:])):
            continue  # "not upside down, which would be 180°"
        about_rotation = not in_passing and (about_rotation or bool(_ROTATION.search(clause)))
        weight = Weight.ROTATION if about_rotation else Weight.MENTION
        if in_passing or (_OF_A_PART.search(clause) and not re.search(_TURNS, clause)):
            weight = Weight.MENTION
        elif concludes:
            weight = Weight.CONCLUSION
        found = []
        for quantity in _asserted(clause, restores):
            sign = _sign(clause, quantity) or _sign_nearby(clauses, index)
            if restores:  # which says nothing unless it has a direction
                stated = quantity.degrees if sign or quantity.degrees % 180 == 0 else math.nan
                found.append(Claim(abs(stated), -sign, Weight.CORRECTION))
            elif re.search(r"clockwise,? or (?:counter)?clockwise|left or right|either direction", clause):
                found.append(Claim(quantity.degrees if quantity.degrees % 180 == 0 else math.nan, 0, weight))
            else:
                found.append(Claim(quantity.degrees, sign, weight))
        if found:
            yield found[0] if all(found[0].agrees_with(each) for each in found) else found[0]._replace(stated=math.nan)
        elif not restores:
            yield from _in_words(clause, Weight.CONCLUSION if weight == Weight.CONCLUSION else Weight.MENTION)


def _asserted(clause: str, restores: bool) -> Iterator[Quantity]:
    quantities, result = find_quantities(clause), clause.rfind("=")
    if not any(each.start > result for each in quantities) and (bare := _BARE.search(clause)):
        quantities = [Quantity(float(bare[1]), *bare.span(1))]
    elif result >= 0 and (bare := re.fullmatch(rf"= ?(-?{NUMBER})\W*", clause[result:])) and _ROTATION.search(clause):
        quantities = [Quantity(float(bare[1]), result + 1, len(clause))]
    for quantity in quantities:
        before = clause[max(result + 1, quantity.start - 120) : quantity.start]
        after = clause[quantity.end :][:120]
        if quantity.start < result or math.isnan(quantity.degrees) or NEGATION.search(before):
            continue
        if _OPERATOR_BEFORE.search(before + clause[quantity.start]) or _OPERATOR_AFTER.match(after):
            continue
        if not (NEGATION.search(after) if restores else _NOT_THE_ANGLE.search(before) or _is_rejected(before, after)):
            yield quantity


def _is_rejected(before: str, after: str) -> bool:
    """Whether the angle is the subject of a clause that turns it down, as in "a 90° turn would put it on its side"."""
    verb = _OPENS_ITS_CLAUSE.fullmatch(before) and _PREDICATE.match(after)
    if verb and not _APPROVES.search(after[verb[0].rfind(" ") :]):
        return True
    is_subject = not re.search(r"\b(?:is|was|been|be|are|appears|seems|looks|turns|rotates)\b", before)
    return bool(_REJECTED_AFTER.search(after) and (is_subject or after.startswith((" or more", " or less", " at "))))


def _sign_of(way: str) -> int:
    return -1 if re.search("counter|left", way) else 1


def _sign(clause: str, quantity: Quantity) -> int:
    """The direction just after the angle, else the last one before it."""
    if "o'clock" in clause[quantity.start : quantity.end]:
        return 1
    end = re.search(r"\d|\b(?:not|or)\b|$", clause[quantity.end :])
    assert end
    ways = list(_WAY.finditer(clause))
    after = [way for way in ways if quantity.end < way.end() <= quantity.end + end.start()]
    before = [way for way in ways if way.end() <= quantity.end and " or " not in clause[way.end() : quantity.start]]
    return next((_sign_of(way[0]) for way in (*after, *reversed(before))), 0)


def _sign_nearby(clauses: list[str], index: int) -> int:
    """From the statement's clauses that have no angle of their own."""
    signs = {sign for other in clauses[:index] + clauses[index + 1 :] for sign in _free_signs(other)}
    return signs.pop() if len(signs) == 1 else 0


def _free_signs(clause: str) -> Iterator[int]:
    if (
        find_quantities(clause)
        or _ASIDE.match(clause)
        or re.search(r"\b(?:how|determine|asks?|question|would)\b", clause)
    ):
        return
    yield from (_sign_of(way[0]) for way in _WAY.finditer(clause) if not NEGATION.search(clause[: way.start()]))


def directions_in(sentence: str) -> set[int]:
    """Those that it gives the rotation without an angle."""
    statements = (each for each in statements_of(sentence) if not _restores(each))
    return {sign for each in statements for clause in _CLAUSES.split(each) for sign in _free_signs(clause)}


def _in_words(clause: str, weight: Weight) -> Iterator[Claim]:
    if _OF_THE_REFERENCE.search(_COMPARES.sub("", re.sub(r"\b(?:as|from|than) the \w+", "", clause))):
        return
    if re.search(r"\b(?:would|should|could|might)\b", clause):
        return
    if (unturned := _UNTURNED.search(clause)) and not re.search(TURNED_DOWN, clause[unturned.end() :]):
        yield Claim(0, 0, weight, in_words=True)
    for pattern, degrees in ((_UPRIGHT, 0), (_UPSIDE_DOWN, 180)):
        found = pattern.search(clause)
        is_hedged = re.search(r"\b(?:almost|nearly|partially|partly|or)\b", clause)
        if found and not is_hedged and not NEGATION.search(clause[: found.end()]):
            yield Claim(degrees, 0, weight, in_words=True)


def says_it_is_turned(sentence: str, degrees: float) -> bool:
    """In some other way than by these degrees, which a word such as "upright" stood for."""
    for clause in (clause for each in statements_of(sentence) for clause in _CLAUSES.split(each)):
        found = _TURNED_SOMEHOW.search(clause)
        if not found or NEGATION.search(clause[: found.start()]) or _ASIDE.match(clause) or "how" in clause.split():
            continue
        if degrees == 0 or found[0] not in ("rotated", "turned"):
            return True
    return False
