"""A closed question, and which of its options an answer names."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from orientprobe.answers.chosen import verdict_of
from orientprobe.answers.forms import Form, start_of_answer
from orientprobe.core.angles import on_circle
from orientprobe.core.keys import Keyed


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
    angles: list[float] = []  # all of the set's, from 0 to 360, if it is about the angle
    target: str = ""  # or the category that it is about. A row's own question has neither
    classes: list[str] = []  # of that category, in order
    right: list[int] = []  # for each angle or class, its option
    yes_or_no: bool = False
    direction: str | None = None  # in which the options count degrees
    max_new_tokens: int

    def right_options(self, labels: np.ndarray) -> np.ndarray:
        return np.array(self.right)[self.places_of(labels)]

    @property
    def label_count(self) -> int:
        return len(self.classes if self.target else self.angles)

    def places_of(self, labels: np.ndarray) -> np.ndarray:
        """Among its angles or classes."""
        return np.searchsorted(self.classes, labels) if self.target else np.searchsorted(self.angles, on_circle(labels))

    @cached_property
    def cores(self) -> list[str]:
        """The options without the words that all share, since a model says "90" for "90 degrees"."""
        words = [re.findall(r"[\d.]*\d|\w+|\W", option) for option in self.options]
        start = len(os.path.commonprefix(words))
        end = len(os.path.commonprefix([each[start:][::-1] for each in words]))
        cores = ["".join(each[start : len(each) - end]).strip() for each in words]
        return cores if all(cores) else self.options

    @cached_property
    def overlap(self) -> tuple[str, str] | None:
        """An option, and another that starts with all its words, and so could never be the likelier."""
        words = sorted(re.findall(r"[\d.]*\d|\w+|\W", core.lower()) for core in self.cores)
        pairs = ((first, second) for first, second in pairwise(words) if second[: len(first)] == first)
        return next((("".join(first), "".join(second)) for first, second in pairs), None)

    def usual_form(self, order: Order, space: str) -> Form:
        """The bare option, at the start of a sentence."""
        return Form(space, tuple(order.letters or map(_capitalised, self.cores)))

    def read(self, text: str, order: Order, space: str = " ") -> Named:
        option, mention = verdict_of(text, self.cores, order.letters, self.direction)
        if not mention or (order.letters and self.overlap and not mention.is_letter):
            return Named(option, self.usual_form(order, start_of_answer(text, space)))
        said = text[mention.start : mention.start + 1 if mention.is_letter else mention.end]
        spellings = _spelled_like(said, order.letters if mention.is_letter else self.cores)
        return Named(option, Form(text[: mention.start], spellings))


def _capitalised(word: str) -> str:
    return word[0].upper() + word[1:]


def _spelled_like(example: str, spellings: Sequence[str]) -> tuple[str, ...]:
    if example.isupper():
        return tuple(each.upper() for each in spellings)
    if example.islower():
        return tuple(each.lower() for each in spellings)
    return tuple(map(_capitalised, spellings)) if example[0].isupper() else tuple(spellings)
