"""Writing files whole or not at all, and telling contents apart."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from orientprobe.core.errors import StudyError

KEY_LENGTH = 20  # hexadecimal digits


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def fingerprint(value: Any) -> str:
    return content_digest(canonical(value).encode())


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:KEY_LENGTH]


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:KEY_LENGTH]


def file_stamp(path: Path) -> list[int]:
    """Changes whenever the content can have, since no program can set ctime."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def partial_path(path: Path, settings: str) -> Path:
    """A hidden name that no other writer of `path` has, so writers need no lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{settings}.{uuid4().hex[:8]}.partial")


def partials(path: Path, settings: str = "*") -> list[Path]:
    return sorted(path.parent.glob(f".{path.name}.{settings}.*.partial"))


def publish(partial: Path, path: Path) -> None:
    """Give a finished file its name, and clear away other attempts at it."""
    try:
        partial.replace(path)
    except FileNotFoundError:
        if not path.exists():  # otherwise a second writer finished first, and cleared ours away
            raise
    for leftover in partials(path):
        leftover.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` if the block succeeds."""
    partial = partial_path(path, "whole")
    try:
        yield partial
        publish(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as partial, partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value))


def leads_to(link: Path, target: Path) -> bool:
    return link.is_symlink() and link.readlink() == _from_beside(link, target)


def make_link(link: Path, target: Path) -> None:
    """A relative one, so that the study's folder can move."""
    if not leads_to(link, target):
        with atomic(link) as partial:
            partial.symlink_to(_from_beside(link, target))


def _from_beside(link: Path, target: Path) -> Path:
    # From where the folders really are, since a user may keep some on another disk.
    return Path(os.path.relpath(target.parent.resolve() / target.name, link.parent.resolve()))


def is_real_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def read_json(path: Path | str) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise damaged(path, "it is not valid JSON") from error


def damaged(path: Path | str, cause: object) -> StudyError:
    if Path(path).is_symlink():  # deleting the link would only bring it back
        path = Path(path).resolve()
    return StudyError(f"{path} is damaged: {cause}. Restore it, or delete it and run again.")


class FileMemo:
    """Remembers what was computed from each file, for as long as the file is untouched."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.known: dict[str, Any] = {}
        with suppress(OSError, StudyError):  # it only saves time
            self.known = read_json(path)
        self.changed = False

    def get(self, file: Path, compute: Callable[[Path], Any]) -> Any:
        stamp, key = file_stamp(file), f"{compute.__name__}:{file}"
        if self.known.get(key, [None])[0] != stamp:
            self.known[key] = [stamp, compute(file)]
            self.changed = True
        return self.known[key][1]

    def of_value(self, value: Any, compute: Callable[[Any], Any]) -> Any:
        key = f"{compute.__name__}:{fingerprint(value)}"
        if key not in self.known:
            self.known[key], self.changed = compute(value), True
        return self.known[key]

    def save(self) -> None:
        if self.changed:
            write_json(self.path, self.known)
            self.changed = False
