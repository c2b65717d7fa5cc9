"""The limit on a config's size, which nested YAML aliases can pass in a few lines."""

from typing import Any

from orientprobe.errors import StudyError

MAX_VALUES = 1_000_000


def refuse_huge(config: Any, origin: object) -> None:
    """Counts each value as often as aliases repeat it, and stops at the limit."""
    waiting, count = [config], 0
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list | tuple):
            count += len(value)
            waiting += value.values() if isinstance(value, dict) else value
        if count > MAX_VALUES:
            raise StudyError(
                f"{origin}: with its aliases written out, this has over {MAX_VALUES:,} values, which is the limit. "
                "Nest fewer aliases, or list photos in a manifest."
            )
