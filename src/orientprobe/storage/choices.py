"""What the jobs that put closed questions to a model leave for the tables."""

from typing import Any, Literal

from pydantic import BaseModel

from orientprobe.answers.choices import Choice
from orientprobe.storage.results import Result


class Reply(BaseModel):
    """To a question with its options in one order."""

    text: str
    lead: str  # the start of `text`, after which the options were scored
    log_likelihoods: list[float]  # for each option


Replies = dict[str, list[Reply]]  # for each question and order


class Change(BaseModel):
    """What a repair does to an unrelated answer, beside what another photo would."""

    before: str
    after: str
    divergence: float  # Kullback-Leibler, for each token of `before`
    other_photo: str | None
    other_divergence: float | None


class ChosenFrame(BaseModel):
    row: int
    replies: Replies
    shuffled_tokens: Replies = {}
    changes: dict[str, Change] = {}  # by prompt, for an upright frame


class Chosen(Result):
    questions: dict[str, Choice]
    frames: list[ChosenFrame]
    no_image: Replies
    made_by: dict[str, Any]
    settings: str


class Condition(BaseModel, frozen=True):
    test: Literal["intact", "whole", "shuffle", "patch", "block"]
    tokens: str = ""  # the group that is patched, or the path that is blocked
    first_layer: int | None = None
    last_layer: int | None = None
    is_control: bool = False


class TracedFrame(BaseModel):
    row: int
    donor: int
    log_likelihoods: list[list[float]]  # for each condition and option


class Traced(Result):
    question: Choice
    lead: str
    conditions: list[Condition]
    frames: list[TracedFrame]
    made_by: dict[str, Any]
    settings: str
