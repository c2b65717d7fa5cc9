"""The one kind of error that users see without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class StudyError(ValueError):
    """A fault that the user can fix. The message names the file or key, the cause and the fix."""


class NewerFormatError(StudyError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} was written by a newer orientprobe. Upgrade to read it.")


@contextmanager
def under_key(key: str) -> Iterator[None]:
    """Starts the message of any StudyError with the config's key that it is about."""
    try:
        yield
    except StudyError as error:
        raise StudyError(f"{key}: {str(error).removeprefix(f'{key}: ')}") from None


def changed_file(path: str | Path) -> StudyError:
    return StudyError(f"{path} has changed since this run began. Put it back, or run again to use it.")


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    known = sorted(choices)
    if near := get_close_matches(wrong.lower(), known, n=1):
        return f"Did you mean '{near[0]}'?"
    return f"Choose from: {', '.join(known[:30])}."
