"""The JSON Lines file of a model's raw answers. docs/outputs.md describes the format."""

import json
import os
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from orientprobe.errors import StudyError
from orientprobe.files import damaged, fingerprint, partial_path, partials, publish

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
    made_by: dict[str, Any]
    settings: str = ""  # the job's key. 0.1.0 stored none
    format_version: int = FORMAT_VERSION


def _parse(lines: bytes) -> list[StoredAnswer]:
    return [StoredAnswer.model_validate(json.loads(line)) for line in lines.splitlines()]


def _is_intact(batch: bytes) -> bool:
    try:
        return bool(_parse(batch))
    except ValueError:
        return False


class AnswerWriter:
    """Appends to a hidden file, going on from an earlier attempt with the same settings."""

    def __init__(self, path: Path, settings: object) -> None:
        key = fingerprint([FORMAT_VERSION, settings])
        # An empty line closes each batch, so a resumed job forms the same batches as an unbroken one.
        attempts = (takewhile(_is_intact, other.read_bytes().split(b"\n\n")[:-1]) for other in partials(path, key))
        earlier = max((b"".join(batch + b"\n\n" for batch in batches) for batches in attempts), key=len, default=b"")
        self.path, self.partial = path, partial_path(path, key)
        self.stored = sum(map(bool, earlier.splitlines()))
        self.file = self.partial.open("w+b")
        self._write(earlier)

    def _write(self, content: bytes) -> None:
        self.file.write(content)
        self.file.flush()
        os.fsync(self.file.fileno())

    def append(self, answers: Iterable[StoredAnswer]) -> None:
        lines = "".join(json.dumps(answer.model_dump()) + "\n" for answer in answers)
        self._write(f"{lines}\n".encode())

    def finish(self) -> None:
        self.file.seek(0)
        final = partial_path(self.path, "whole")
        final.write_bytes(self.file.read().replace(b"\n\n", b"\n"))
        self.file.close()
        publish(final, self.path)


def read_answers(path: Path) -> list[StoredAnswer]:
    content = path.read_bytes()
    try:
        if json.loads(content.partition(b"\n")[0])["format_version"] <= FORMAT_VERSION:
            return _parse(content)
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path, "a line is not a whole answer") from error
    raise StudyError(f"{path} was written by a newer orientprobe. Upgrade to read it.")
