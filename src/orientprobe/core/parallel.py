"""Overlapping work in threads, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from orientprobe.core.hardware import threads

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def ahead(work: Callable[[Item], Outcome], items: Iterable[Item], depth: int = 16) -> Iterator[Outcome]:
    """Like `map`, with up to `depth` results prepared in the background."""
    with ThreadPoolExecutor(threads()) as pool:
        queue: deque[Future[Outcome]] = deque()
        for item in items:
            queue.append(pool.submit(work, item))
            if len(queue) > depth:
                yield queue.popleft().result()
        while queue:
            yield queue.popleft().result()
