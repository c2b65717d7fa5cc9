"""The option that a model's answer chooses. docs/method.md gives the order in which its mentions count."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

from orientprobe.answers.markup import declarations
from orientprobe.answers.mentions import Mention, mentions_in
from orientprobe.answers.roles import SENTENCE_END, Role, alternatives, plain, roles_of, said_before
from orientprobe.answers.thinking import answer_start
from orientprobe.answers.wording import CHANGES_ITS_MIND, REFUSAL

SHORT = 300  # characters, up to which naming one option's words anywhere is choosing it

_COUNTERCLOCKWISE = re.compile(r"(counter|anti)\W?clockwise|\bccw\b", re.IGNORECASE)
_NEW_QUESTION = re.compile(r"\n[ *#]*+(?:question|hint|problem)\**:", re.IGNORECASE)
_NONE_FITS = re.compile(
    r"\bnone of (?:the|these|them)\b(?! other)"
    r"|\bnot (?:\w+ ){0,2}(?:among|in|one of|any of) the (?:\w+ )?(?:options|choices)"
    r"|\b(?:answer|option) is not\b(?! \(?[a-z]\b)"
)


class Verdict(NamedTuple):
    option: int | None  # None if the answer names none, or several
    mention: Mention | None  # where it chooses, or else where it first names an option


def parse_choice(text: str, options: Sequence[str]) -> int | None:
    """The index of the option that `text` chooses, or None. `options` are their words, lettered from A."""
    if isinstance(options, str) or len(options) > len(ascii_uppercase):
        raise ValueError("options must be a list of at most 26 strings, one for each letter.")
    words = [str(option) for option in options]
    directions = {direction_in(option) for option in words} - {None}
    direction = directions.pop() if len(directions) == 1 else None
    return verdict_of(text, words, list(ascii_uppercase[: len(words)]), direction).option


def direction_in(text: str) -> str | None:
    """The one direction of turning that the text names."""
    counter = _COUNTERCLOCKWISE.search(text)
    clockwise = "clockwise" in _COUNTERCLOCKWISE.sub("", text).lower()
    return None if bool(counter) == clockwise else "clockwise" if clockwise else "counterclockwise"


def verdict_of(text: str, options: Sequence[str], letters: Sequence[str], direction: str | None) -> Verdict:
    """`direction` is that in which the options count degrees."""
    start = answer_start(text)
    answer = text[start:]
    if not (mentions := mentions_in(answer, options, letters)):
        return Verdict(None, None)
    roles = roles_of(answer, mentions)
    hedged = set(alternatives(answer, roles))
    # A model that has answered may run on, and make up further questions.
    end = next((found.start() for found in _NEW_QUESTION.finditer(answer) if found.start() > mentions[0].start), 0)
    first_part = {each: role for each, role in roles.items() if each.start < end}
    if Role.DECLARED in first_part.values() or Role.OPENS in first_part.values():
        roles = first_part
    chosen = _stated(answer, roles) if max(roles.values()) >= Role.OPENS else _implied(answer, roles)
    counts_backward = direction and direction_in(answer) not in (None, direction)
    if chosen in hedged or (chosen and not chosen.is_letter and counts_backward):
        chosen = None
    standing = [each for each, role in roles.items() if role or not each.is_letter]
    shown = chosen or next((each for each in standing if each.is_letter), standing[0] if standing else None)
    return Verdict(chosen and chosen.option, shown and shown._replace(start=shown.start + start, end=shown.end + start))


def _stated(text: str, roles: dict[Mention, Role]) -> Mention | None:
    """The last that it declares or opens with, unless it goes on to change its mind."""
    stated = [each for each, role in roles.items() if role >= Role.OPENS]
    last = stated[-1]
    later = [each for each, role in roles.items() if role == Role.CONCLUDED and each.start > last.start]
    if later and later[-1].option != last.option and CHANGES_ITS_MIND.search(plain(text[last.end : later[-1].start])):
        return later[-1]
    letter = next((each for each in reversed(stated) if each.is_letter), last)
    if letter.option == last.option:
        return letter
    # Its letter says one thing, and its working another.
    return last if CHANGES_ITS_MIND.search(plain(text[letter.end : last.start])) else None


def _implied(text: str, roles: dict[Mention, Role]) -> Mention | None:
    """The last that it concludes with, or the only one that it names. Letters count before words."""
    standing = [each for each, role in roles.items() if role]
    standing = [each for each in standing if each.is_letter] or standing
    concluded = [each for each in standing if roles[each] == Role.CONCLUDED]
    named = concluded[-1:] or [each for each in standing if roles[each] == Role.MENTIONED] or standing
    if len({each.option for each in named}) != 1:
        return None
    chosen, rest = named[0], text[named[-1].end :]
    if REFUSAL.search(said_before(text, chosen.start) + plain(rest)) or _NONE_FITS.search(plain(rest)):
        return None
    if declarations(rest):  # of something that is no option
        return None
    # Words in the middle of a long text are working.
    is_inside = SENTENCE_END.search(text[: chosen.start].lstrip()) and len(SENTENCE_END.findall(rest.rstrip())) > 1
    return None if is_inside and len(text) > SHORT and not chosen.is_letter else chosen
