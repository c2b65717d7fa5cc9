"""The JSON Lines file of a model's raw answers. docs/outputs.md describes the format."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from orientprobe.errors import StudyError
from orientprobe.files import damaged, fingerprint, partial_path, partials, publish

FORMAT_VERSION = 1


class AnswerWriter:
    """Appends to a hidden file, going on from an earlier attempt with the same settings."""

    def __init__(self, path: Path, settings: Mapping[str, Any]) -> None:
        key = fingerprint([FORMAT_VERSION, settings])
        # An empty line closes each batch, so a resumed job forms the same batches as an unbroken one.
        attempts = [b"".join(other.read_bytes().rpartition(b"\n\n")[:2]) for other in partials(path, key)]
        earlier = max(attempts, key=len, default=b"")
        self.path, self.partial = path, partial_path(path, key)
        self.stored = sum(map(bool, earlier.splitlines()))
        self.file = self.partial.open("w+b")
        self._write(earlier)

    def _write(self, content: bytes) -> None:
        self.file.write(content)
        self.file.flush()
        os.fsync(self.file.fileno())

    def append(self, answers: Iterable[Mapping[str, Any]]) -> None:
        lines = "".join(json.dumps({**answer, "format_version": FORMAT_VERSION}) + "\n" for answer in answers)
        self._write(f"{lines}\n".encode())

    def finish(self) -> None:
        self.file.seek(0)
        final = partial_path(self.path, "whole")
        final.write_bytes(self.file.read().replace(b"\n\n", b"\n"))
        self.file.close()
        publish(final, self.path)


def read_answers(path: Path | str) -> list[dict[str, Any]]:
    try:
        answers = [json.loads(line) for line in Path(path).read_bytes().splitlines()]
    except ValueError as error:
        raise damaged(path, "a line is not valid JSON") from error
    if any(answer["format_version"] > FORMAT_VERSION for answer in answers):
        raise StudyError(f"{path} was written by a newer orientprobe. Upgrade to read it.")
    return answers
