"""The JSON Lines file of a model's raw answers. docs/outputs.md describes the format."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from orientprobe.core.errors import NewerFormatError
from orientprobe.core.files import damaged, write_bytes
from orientprobe.storage.journal import Journal, parse_lines

FORMAT_VERSION = 1


class StoredAnswer(BaseModel):
    angle: float
    prompt: str
    text: str
    cut_off: bool
    photo: str
    row: int
    candidates: list[float]
    log_likelihoods: list[float]
    lead: str | None = None  # after which the candidates were scored. 0.1.0 scored "N degrees", and stored none
    made_by: dict[str, Any]
    settings: str = ""  # the job's key. 0.1.0 stored none
    format_version: int = FORMAT_VERSION


class AnswerWriter(Journal[StoredAnswer]):
    def __init__(self, path: Path, settings: object) -> None:
        super().__init__(path, [FORMAT_VERSION, settings], StoredAnswer)

    def finish(self) -> None:
        write_bytes(self.path, self.close())


def read_answers(path: Path) -> list[StoredAnswer]:
    content = path.read_bytes()
    try:
        if json.loads(content.partition(b"\n")[0])["format_version"] <= FORMAT_VERSION:
            return parse_lines(content, StoredAnswer)
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path, "a line is not a whole answer") from error
    raise NewerFormatError(path)
