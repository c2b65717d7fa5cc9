"""Times one contender in a process of its own, so that its peak memory is its own."""

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

Prepared = Callable[..., Any]
ENOUGH_SECONDS, MOST_REPEATS = 8, 5


class Timing(NamedTuple):
    seconds: float
    gib: float
    result: Any


class Stopwatch:
    """For waits that have no contender."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    def __call__(self, name: str, work: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = work()
        self.seconds[name] = time.perf_counter() - start
        return result


def peak_gib() -> float:
    if sys.platform == "linux":  # where ru_maxrss would carry over the parent's peak
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**30


def _run(prepare: Callable[..., Prepared], arguments: tuple) -> Timing:
    work, times = prepare(*arguments), []
    while sum(times) < ENOUGH_SECONDS and len(times) < MOST_REPEATS:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return Timing(min(times), peak_gib(), result)


def measure(prepare: Callable[..., Prepared], *arguments: Any) -> Timing:
    """`prepare(*arguments)` does the untimed set-up, and returns the work. Short work is repeated, and its best
    time kept.
    """
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_run, prepare, arguments).result()


def report(work: str, beside: str, ours: Timing, theirs: Timing, target: float, agreement: str) -> None:
    ratio = theirs.seconds / ours.seconds
    print(
        f"{work}, beside {beside}: {ratio:.2f}× as fast (target {target:g}×, "
        f"{'met' if ratio >= target else 'MISSED'})\n    {ours.seconds:.2f} s and {ours.gib:.2f} GiB against "
        f"{theirs.seconds:.2f} s and {theirs.gib:.2f} GiB; {agreement}",
        flush=True,
    )


def agree(difference: float, limit: float, unit: str) -> str:
    if not difference <= limit:
        raise SystemExit(f"The results differ by {difference:.3g}{unit}, more than {limit:g}.")
    return f"results within {difference:.2g}{unit}"
