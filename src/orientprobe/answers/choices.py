"""A closed question, and which of its options an answer names."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from orientprobe.answers.forms import Form
from orientprobe.core.angles import on_circle
from orientprobe.core.keys import Keyed

COUNTERCLOCKWISE = re.compile(r"(counter|anti)\W?clockwise|\bccw\b", re.IGNORECASE)
_DENIED = re.compile(
    r"(\bnot|n['’]t|\bneither|\bnor|rather than|instead of)[^\w,.;]+((?!but\b)\w+[^\w,.;]+){0,2}$", re.IGNORECASE
)
_ANNOUNCED = re.compile(r"\b(answer|choice|option)(\s+is|\s+would be|\W*[:=>])\W*(option\W+)?$", re.IGNORECASE)


def direction_in(text: str) -> str | None:
    """The one direction of turning that the text names."""
    counter = COUNTERCLOCKWISE.search(text)
    plain = "clockwise" in COUNTERCLOCKWISE.sub("", text).lower()
    return None if bool(counter) == plain else "clockwise" if plain else "counterclockwise"


class Order(BaseModel):
    prompt: str
    letters: list[str] = []  # for each option


class Named(NamedTuple):
    option: int | None  # None if the answer names none, or several
    form: Form


class Choice(Keyed):
    """A question as it is put on one set."""

    name: str
    orders: list[Order]
    options: list[str]
    angles: list[float]  # all of the set's, from 0 to 360
    right: list[int]  # for each angle, its option
    yes_or_no: bool = False
    direction: str | None = None  # in which the options count degrees
    max_new_tokens: int

    def right_options(self, angles: np.ndarray) -> np.ndarray:
        return np.array(self.right)[np.searchsorted(self.angles, on_circle(angles))]

    @cached_property
    def cores(self) -> list[str]:
        """The options without the words that all share, since a model says "90" for "90 degrees"."""
        words = [re.findall(r"[\d.]*\d|\w+|\W", option) for option in self.options]
        start = len(os.path.commonprefix(words))
        end = len(os.path.commonprefix([each[start:][::-1] for each in words]))
        cores = ["".join(each[start : len(each) - end]).strip() for each in words]
        return cores if all(cores) else self.options

    def usual_form(self, order: Order, space: str) -> Form:
        """The bare option, at the start of a sentence."""
        return Form(space, tuple(order.letters or map(_capitalised, self.cores)))

    def read(self, text: str, order: Order, space: str = " ") -> Named:
        for spellings, mentions in (
            (order.letters, _letters_in(text, order.letters)),
            (self.cores, _words_in(text, self.cores)),
        ):
            if mentions:
                option, match = _settled(text, mentions)
                if spellings is self.cores and self.direction and direction_in(text) not in (None, self.direction):
                    option = None
                return Named(option, Form(text[: match.start()], _spelled_like(match[0], spellings)))
        return Named(None, self.usual_form(order, space))


Mention = tuple[int, re.Match]


def _letters_in(text: str, letters: Sequence[str]) -> list[Mention]:
    # "A" and "I" are words too, unless what follows is about them.
    pattern = r"(?<![\w'’-])(?![AI] (?!is\b|or\b|and\b)[a-z\d])[A-Z](?![\w'’-])|(?<![^\s(])[a-z](?=\W*$)"
    found = (match for match in re.finditer(pattern, text) if match[0].upper() in letters)
    alone = len(re.findall(r"\w", text)) == 1
    return [(letters.index(match[0].upper()), match) for match in found if match[0].isupper() or alone]


def _words_in(text: str, words: Sequence[str]) -> list[Mention]:
    numbers = sorted(range(len(words)), key=lambda number: -len(words[number]))
    either = "|".join(f"({re.escape(words[number])})" for number in numbers)
    matches = re.finditer(rf"(?<![\w-])(?<!\d\.)(?:{either})(?!\w|\.\d)", text, re.IGNORECASE)
    return [(numbers[(match.lastindex or 0) - 1], match) for match in matches]


def _settled(text: str, mentions: list[Mention]) -> tuple[int | None, re.Match]:
    standing = [each for each in mentions if not _DENIED.search(text[: each[1].start()][-40:])]
    announced = [each for each in standing if _ANNOUNCED.search(text[: each[1].start()][-40:])]
    chosen = announced or standing
    if len({option for option, _ in chosen}) == 1:
        return chosen[0]
    option, first = mentions[0]
    # "No, there is no..." or "Left. The right side is the ground", but not a list of the options.
    rest = text[first.end() :]
    opens = not re.search(r"\w", text[: first.start()]) and re.match(r"[*)]*[.,!\n]", rest)
    is_list = len(mentions) > 2 or not re.match(r" \w", text[mentions[-1][1].end() :])
    return (option if opens and not is_list else None), first


def _capitalised(word: str) -> str:
    return word[0].upper() + word[1:]


def _spelled_like(example: str, spellings: Sequence[str]) -> tuple[str, ...]:
    if example.isupper():
        return tuple(each.upper() for each in spellings)
    if example.islower():
        return tuple(each.lower() for each in spellings)
    return tuple(map(_capitalised, spellings)) if example[0].isupper() else tuple(spellings)
