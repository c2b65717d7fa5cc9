"""Says what a long wait is for. In whole lines, since jobs that run side by side share a terminal and write logs."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Event, Thread
from typing import TypeVar

Item = TypeVar("Item")
FIRST_SECONDS, EVERY_SECONDS = 5.0, 10.0


@dataclass(eq=False)
class _Count:
    unit: str
    total: int
    done: int = 0
    began: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        left = (time.monotonic() - self.began) * (self.total - self.done) / max(self.done, 1)
        return f"{self.done:,} of {self.total:,} {self.unit}" + (f" ({_clock(left)} left)" if self.done else "")


_counts: list[_Count] = []


def _clock(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"


@contextmanager
def waiting(title: str) -> Iterator[None]:
    """Silent if the block is quick."""
    began, ended = time.monotonic(), Event()

    def tell() -> None:
        while not ended.wait(FIRST_SECONDS if time.monotonic() - began < FIRST_SECONDS else EVERY_SECONDS):
            line = ", ".join([f"{_clock(time.monotonic() - began)} so far", *map(str, list(_counts))])
            print(f"{title}: {line}\n", end="", file=sys.stderr, flush=True)

    Thread(target=tell, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def counted(items: Iterable[Item], unit: str, total: int) -> Iterator[Item]:
    """The items, with their count shown by whatever is `waiting`."""
    _counts.append(count := _Count(unit, total))
    try:
        for item in items:
            yield item
            count.done += 1
    finally:
        _counts.remove(count)
