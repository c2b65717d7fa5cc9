"""Feeds a set's frames to a model in batches, with the next ones prepared meanwhile."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice
from typing import TypeVar

import torch
from tqdm import tqdm

from orientprobe.errors import StudyError
from orientprobe.models.runner import Pixels, Runner
from orientprobe.parallel import ahead
from orientprobe.store import Embeddings

Result = TypeVar("Result")


def run_batches(
    runner: Runner,
    stimuli: Embeddings,
    rows: Sequence[int],
    size: int,
    work: Callable[[list[int], list[Pixels]], Result],
    prime: Callable[[list[Pixels]], object],
    primed_row: int | None = None,
) -> Iterator[tuple[list[int], Result]]:
    """Yield each batch's rows and its result. A batch holds one photo, and is halved if the GPU is full.

    `prime` first gets the photo's first frame, alone, whichever row the job starts at. That fills the tile cache
    in the same way in a resumed job as in an unbroken one.
    """
    photos = stimuli.labels.photo.tolist()
    with tqdm(total=len(rows), unit="frame", mininterval=10, delay=10) as progress:
        for photo, group in groupby(rows, key=photos.__getitem__):
            first = photos.index(photo)
            if first != primed_row:
                runner.start_photo(stimuli.reference(first))
                prime([runner.pixels(stimuli.picture(first))])
            prepared = ahead(lambda row: (row, runner.pixels(stimuli.picture(row))), group, depth=2 * size)
            waiting: list[tuple[int, Pixels]] = []
            while waiting := waiting + list(islice(prepared, max(size - len(waiting), 0))):
                batch, frames = map(list, zip(*waiting[:size], strict=True))
                try:
                    result = work(batch, frames)
                except torch.OutOfMemoryError:
                    size = _halve(len(batch))
                    continue
                del waiting[: len(batch)]
                progress.update(len(batch))
                yield batch, result


def _halve(size: int) -> int:
    if size == 1:
        raise StudyError(
            "One frame does not fit in the GPU's memory. Set 'quantize', or ask for a larger card."
        ) from None
    print(f"Out of GPU memory: going on with batches of {size // 2}.", flush=True)
    return size // 2
