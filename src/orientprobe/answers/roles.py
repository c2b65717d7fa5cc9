"""What an answer does with each option that it names: from setting it aside to declaring it the answer."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from enum import IntEnum
from itertools import pairwise

from orientprobe.answers.markup import declarations
from orientprobe.answers.mentions import Mention
from orientprobe.answers.wording import CONCLUDES, NEGATION, SUPPOSES, TURNED_DOWN

REACH = 160  # characters on each side of a mention that bear on it, which keeps the time linear


class Role(IntEnum):
    SET_ASIDE = 0  # denied, supposed, or no option at all, as the name of a point
    IN_A_REASON = 1
    MENTIONED = 2
    CONCLUDED = 3
    OPENS = 4
    DECLARED = 5


SENTENCE_END = re.compile(r"[.!?](?=\s|$)|[。\n]")
_MARKUP = re.compile(r"\\(?:text\w*|math\w+|boxed|circ)|\\[()\[\]]|</?\w+>|[*_$`{}\"“”#^°\\]|\bdegrees?\b")
_CLAUSE_END = re.compile(r"[,;:]|\b(?:but|because|since|whereas|while|so|then|which|and(?= (?:the|it|is)\b))\b")
_RIGHT = r"(?:correct|right|best|closest|final|true|most (?:\w+ly|appropriate|accurate|suitable|plausible|reasonable))"
_LABEL = r"[\s(\uff08\[:'-]*+(?:(?:option|choice|letter|answer)[\s(\[:'-]*+){0,2}$"
_ANNOUNCES = re.compile(
    rf"(?:\b(?:answer(?! choices| options)|{_RIGHT}(?: \w+)? (?:option|choice|match|letter|one|statement|response)"
    r"|(?:option|choice)(?= is| would))(?:\b[^:;]{0,100}?\b(?:is|be)| ?[:=])?,?"
    r"(?: (?:\w+ly|most likely|therefore|thus|then|still|about),?){0,3}"
    r"|\b(?:i|we)(?:'d|'ll| would| will| should| must| can)? (?:choose|select|pick|say|go with)"
    rf"|(?:答案|回答|选项)(?:应该?)?[是为\uff1a:]+|选择?\uff1a?){_LABEL}"
)
_APPROVED = re.compile(
    r"[\s):,-]*(?:is|seems|would be|appears|must be)(?: to be)?(?: \w+ly)? (?:(?:the|my|our) )?(?:(?:correct|right)\W*$"
    rf"|correct,? (?:because|as|since)|answer|{_RIGHT} (?:\w+ )?(?:answer|option|choice|match|fit))"
    r"|[\s)]*(?:(?:fits|matches) best|best (?:fit|match|describ|represent))"
)
_TURNED_DOWN = re.compile(
    r"[\s):-]*(?:,? ?(?:but|which) (?:it |that |this )?)?(?:is |are |was |can be )?(?:both |all |also )?"
    rf"(?:{TURNED_DOWN})"
)
_WOULD = re.compile(r"[\s)]*(?:\w*wise |turn |rotation )*would (?!(?:\w+ ){0,2}(?:best|correct|match|explain|fit))")
_CONTRASTS = re.compile(
    r"\b(?:rather than|instead of|unlike|as opposed to|other than|except|incorrect|wrong)\b"
    r"|\b(?:(?:more|less|greater|fewer) than|at least|at most) $"
)
_GIVES_A_REASON = re.compile(
    r"\w.*(?:, as|\bas (?:the|it|they)|\b(?:because|since|whereas))\b|\w.* (?:if|when)\b[^,]*$"
    r"|^\W*(?:since|because|given)\b[^,]*$"
)
_IMAGINES_THE_PICTURE = re.compile(r"\b(?:it (?:is|was|were|had been)|answer|option|upright|upside)\b|rotat|\bturn")
_STATES = re.compile(rf"(?:\b(?:is|are|be|by|was)|[:=≈是为])(?: \w+ly| about| equal to| an?| the){{0,3}}{_LABEL}")
_PREDICATE = re.compile(rf"\w (?:is|would be)(?: the)?{_LABEL}")
_JOINS = re.compile(r"[ (),]*+(?P<word>or|and|and/or|/|&)?[ (]*+(?:(?:option|choice|maybe|possibly|perhaps)[ (]*+)?")


def plain(text: str) -> str:
    """Lower case, without markup."""
    return re.sub(r"[^\S\n]+", " ", _MARKUP.sub("", text.lower().replace("’", "'")))


def said_before(text: str, at: int) -> str:
    """The sentence up to here. A heading and the line after it are one."""
    near = re.sub(r"(:|\bis|\banswer) ?\n\s*+(?=[^\n]*$)", r"\1 ", plain(text[max(at - REACH, 0) : at]))
    return SENTENCE_END.split(f"{near}_")[-1][:-1]


def _said_after(text: str, at: int) -> str:
    return SENTENCE_END.split(plain(text[at : at + REACH]))[0]


def _is_only_a_label(text: str) -> bool:
    return bool(re.fullmatch(r"\W*+(?:(?:option|choice|letter)\W*+)?", plain(text)))


def roles_of(text: str, mentions: list[Mention]) -> dict[Mention, Role]:
    roles = {each: _role(text, each) for each in mentions}
    if _opens(text, mentions) and roles[mentions[0]]:
        roles[mentions[0]] = max(roles[mentions[0]], Role.OPENS)
    for start, end in declarations(text):
        inside = mentions[bisect_left(mentions, (start,)) : bisect_left(mentions, (end,))]
        standing = [each for each in inside if roles[each] >= Role.MENTIONED]
        standing = [each for each in standing if each.is_letter] or standing
        is_lettered = bool(standing) and standing[0].is_letter
        if inside and _is_only_a_label(text[start : inside[0].start]) and (inside[0].is_letter or not is_lettered):
            roles[inside[0]] = Role.DECLARED
        elif len({each.option for each in standing}) == 1:
            roles[standing[0]] = Role.DECLARED
    if Role.DECLARED not in roles.values() and roles[mentions[-1]] and _closes(text, mentions):
        roles[mentions[-1]] = Role.DECLARED
    return roles


def _role(text: str, mention: Mention) -> Role:
    before, after = said_before(text, mention.start), _said_after(text, mention.end)
    said = text[mention.start : mention.end].lower()
    *earlier, clause = _CLAUSE_END.split(before)
    # But not in "The one that does not fit is B".
    is_denied = NEGATION.search(" ".join(clause.split()[-4:])) and not _PREDICATE.search(clause)
    if is_denied or _CONTRASTS.search(clause) or (said not in ("yes", "no") and _TURNED_DOWN.match(after)):
        return Role.SET_ASIDE
    may_ask = re.match(r"\W*(?:is|could|maybe|perhaps|or)\b", before) if mention.is_letter else before
    if may_ask and re.match(r"[^.!\n]*\?", text[mention.end : mention.end + REACH]):
        return Role.SET_ASIDE
    is_supposed = SUPPOSES.match(before)
    if _ANNOUNCES.search(before) or _APPROVED.match(after):
        return Role.MENTIONED if is_supposed else Role.DECLARED
    # What follows a supposition counts, since a question often has one: "If the grass dies, the mice decrease."
    if is_supposed and (not any(earlier) or _IMAGINES_THE_PICTURE.search(earlier[0])):
        return Role.SET_ASIDE
    if mention.is_letter and not _is_a_label(text, mention, before, after):
        return Role.SET_ASIDE
    if (len(said) == 1 or said[-1].isdigit()) and _WOULD.match(after):
        return Role.SET_ASIDE
    if _GIVES_A_REASON.search(before):
        return Role.IN_A_REASON
    is_stated = mention.is_letter or _STATES.search(before)
    return Role.CONCLUDED if is_stated and CONCLUDES.search(before) else Role.MENTIONED


def _is_a_label(text: str, mention: Mention, before: str, after: str) -> bool:
    """Whether a letter stands for an option, and not for a point or a variable."""
    if re.match(r"[A-Z](?:[.:] | \()", text[mention.start : mention.end]):  # with its words
        return True
    if text[mention.start].islower():
        return mention.start < REACH and not re.search(r"\w", before) and (not after.strip(" )") or after[0] == ")")
    if re.search(r"\w\($", before) or re.match(r" ?[=+]", after):
        return False
    if mention.is_own_name or (text.startswith(")", mention.start + 1) and before.count("(") <= before.count(")")):
        return True
    return bool(
        re.search(r"(?:^\W*|[(\uff08\[]|\b(?:options?|choices?|letter|is|be|but|it's|or|not):?(?: \w+ly)? )$", before)
    )


def _line_heads(text: str, mentions: list[Mention]) -> list[Mention]:
    return [each for each in mentions if _is_only_a_label(text[max(each.start - 20, 0) : each.start].split("\n")[-1])]


def _closes(text: str, mentions: list[Mention]) -> bool:
    """Whether a letter has the last line to itself, and not as the last of a list of the options."""
    last, heads = mentions[-1], _line_heads(text, mentions)
    if not last.is_letter or last not in heads or re.search(r"\w", plain(text[last.end :])):
        return False
    return not any(each.is_letter and ord(text[each.start]) == ord(text[last.start]) - 1 for each in heads[-2:])


def _opens(text: str, mentions: list[Mention]) -> bool:
    """As "(C) It is upside down" and "No, there is no sky" do, but not the first of a list of the options."""
    first = mentions[0]
    if not _is_only_a_label(text[: first.start]):
        return False
    after = _said_after(text, first.end)
    is_marked = first.is_letter and re.match(r"\)|\**:| [—–-]", text[first.start + 1 : first.start + 9])
    if not (is_marked or re.match(r"[\s)\]]*(?:[,;(]|$)", after)):
        return False
    if re.match(r"[\s)]*(?:could|\w+s) ", after) and first.end == first.start + 1:
        return False  # "(A) keeps the sky on top" goes through the options
    others = {each.option for each in _line_heads(text, mentions[1:]) if each.is_letter == first.is_letter}
    return not others or first.option in others or (first.is_letter and text[first.start] != "A")


def alternatives(text: str, roles: dict[Mention, Role]) -> Iterator[Mention]:
    """Those that stand side by side, as in "B or D"."""
    for first, second in pairwise(roles):
        joined = _JOINS.fullmatch(plain(text[first.end : second.start]))
        if not joined or first.option == second.option or first.is_letter != second.is_letter:
            continue
        if first.is_letter and text[first.start].isupper() != text[second.start].isupper():
            continue
        # But not "the answer is C, and B is wrong".
        has_own_verb = re.match(r"[\s)]*(?:is|would|does|can)\b", _said_after(text, second.end))
        if joined["word"] == "or" or not has_own_verb or roles[second] > roles[first]:
            yield from (first, second)
