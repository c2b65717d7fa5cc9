"""Feeds a set's frames to a model in batches, with the next ones prepared meanwhile."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby, islice
from typing import NamedTuple, TypeVar

from tqdm import tqdm

from orientprobe.config import MANY_PHOTOS
from orientprobe.hardware import threads
from orientprobe.models.device import GpuFull, if_it_fits
from orientprobe.models.runner import Images, Runner
from orientprobe.parallel import ahead
from orientprobe.stimuli.frames import Frames

Result = TypeVar("Result")
BATCH_VALUES = {"cpu": 800_000, "cuda": 12_000_000}  # of pixels. A CPU is fastest while a batch fits its cache
MOST_FRAMES = 128


class Prepared(NamedTuple):
    row: int
    images: Images
    digest: bytes  # of the frame's pixels


class Feed:
    """`prime` gets a first frame alone, whichever row the job starts at.

    That fills the tile cache in the same way in a resumed job as in an unbroken one.
    """

    def __init__(self, runner: Runner, frames: Frames, prime: Callable[[Images], object]) -> None:
        self.runner, self.frames, self._prime = runner, frames, prime
        self._primed_row: int | None = None
        self._reference = lru_cache(threads() + 2)(lambda first_row: runner.pixels(frames.reference(first_row)))
        runner.tokenise(frames.picture(0))

    def prepare(self, row: int) -> Prepared:
        picture = self.frames.picture(row)
        reference = [self._reference(self.frames.first_row(row))] if self.runner.setup.images == 2 else []
        return Prepared(row, [*reference, self.runner.pixels(picture)], hashlib.sha256(picture.data).digest())

    def prime(self, row: int) -> None:
        if row != self._primed_row:
            if_it_fits(partial(self._prime, self.prepare(row).images))
            self._primed_row = row

    def default_size(self) -> int:
        values = self.prepare(0).images[-1]["pixel_values"].numel()
        return max(1, min(BATCH_VALUES[self.runner.device.type] // values, MOST_FRAMES))

    def batches(
        self,
        rows: Sequence[int],
        size: int,
        work: Callable[[list[Prepared]], Result],
        skip: Callable[[Prepared], bool] = lambda _: False,
    ) -> Iterator[tuple[list[int], Result]]:
        """Yield each batch's rows and its result. A batch is halved if the GPU is full."""
        # Batches run across photos, unless a photo's reference is worth keeping: where it fills a batch, or where
        # photos are so few that the reference's rounding could stand out among their differences.
        photos = len(self.frames.first_rows)
        by_photo = self.runner.setup.images == 2 and (photos < MANY_PHOTOS or len(self.frames) >= size * photos)
        for first_row, group in groupby(_with_progress(rows), key=self.frames.first_row if by_photo else lambda _: 0):
            self.prime(first_row)
            prepared = (frame for frame in ahead(self.prepare, group, depth=2 * size) if not skip(frame))
            waiting: list[Prepared] = []
            while waiting := waiting + list(islice(prepared, max(size - len(waiting), 0))):
                batch = waiting[:size]
                try:
                    result = if_it_fits(partial(work, batch), tries=2 if len(batch) == 1 else 1)
                except GpuFull:
                    if len(batch) == 1:
                        raise
                    size = len(batch) // 2
                    print(f"Out of GPU memory: going on with batches of {size}.", flush=True)
                    continue
                del waiting[: len(batch)]
                yield [frame.row for frame in batch], result


def _with_progress(rows: Sequence[int]) -> Iterable[int]:
    return tqdm(rows, unit="frame", mininterval=10, delay=10)
