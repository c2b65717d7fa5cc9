"""What a trace stores."""

from typing import Any, Literal

from pydantic import BaseModel

from orientprobe.answers.choices import Choice
from orientprobe.storage.results import Result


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
