"""What a model answered, and what the probe chose."""

from typing import Any

from pydantic import BaseModel

from orientprobe.answers.choices import Choice
from orientprobe.storage.results import Array, Result


class Reply(BaseModel):
    """To a question with its options in one order."""

    text: str
    cut_off: bool | None = None  # None in older files
    lead: str  # after which the options were scored: the start of `text`, with its thinking closed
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


class Classified(Result):
    angle: Array
    photo: Array  # for each frame, a place in `photo_names`
    group: Array  # for each frame, a number
    photo_names: Array
    scores: dict[str, dict[str, Array]]  # by tap and pooling, [frames, angles]. Empty if no photo can be held out
