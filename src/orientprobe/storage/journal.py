"""A hidden file of records that a job appends to in batches, and that a later attempt goes on from."""

import json
import os
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel

from orientprobe.core.files import fingerprint, partial_path, partials

Record = TypeVar("Record", bound=BaseModel)


def parse_lines(lines: bytes, kind: type[Record]) -> list[Record]:
    return [kind.model_validate(json.loads(line)) for line in lines.splitlines() if line]


class Journal(Generic[Record]):
    """Only an attempt with the same settings counts. Publishing `path` clears all attempts away."""

    def __init__(self, path: Path, settings: object, kind: type[Record]) -> None:
        self.path, self.kind, key = path, kind, fingerprint(settings)
        # An empty line closes each batch, so a resumed job forms the same batches as an unbroken one.
        batches = (takewhile(self._is_intact, other.read_bytes().split(b"\n\n")[:-1]) for other in partials(path, key))
        earlier = max((b"".join(batch + b"\n\n" for batch in each) for each in batches), key=len, default=b"")
        self.stored = sum(map(bool, earlier.splitlines()))
        self.file = partial_path(path, key).open("w+b")
        self._write(earlier)

    def _is_intact(self, batch: bytes) -> bool:
        try:
            return bool(parse_lines(batch, self.kind))
        except ValueError:
            return False

    def _write(self, content: bytes) -> None:
        self.file.write(content)
        self.file.flush()
        os.fsync(self.file.fileno())

    def append(self, records: Iterable[Record]) -> None:
        lines = "".join(json.dumps(record.model_dump()) + "\n" for record in records)
        self._write(f"{lines}\n".encode())

    def close(self) -> bytes:
        """Returns all records, one a line."""
        with self.file:
            self.file.seek(0)
            return self.file.read().replace(b"\n\n", b"\n")

    def records(self) -> list[Record]:
        return parse_lines(self.close(), self.kind)
