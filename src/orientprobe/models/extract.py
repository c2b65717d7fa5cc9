"""Streams a set's features into its embeddings file."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from orientprobe.errors import StudyError
from orientprobe.models.batching import run_batches
from orientprobe.models.runner import Pixels, Runner
from orientprobe.models.taps import resolve_taps
from orientprobe.store import Embeddings, Writer

BATCH_TOKENS = {"cpu": 1024, "cuda": 32_768}  # a CPU is fastest while a batch fits its cache
BATCH_BYTES = 2**28


def _to_numpy(name: str, tensor: torch.Tensor) -> np.ndarray:
    if not all(bound.isfinite() for bound in tensor.aminmax()):
        raise StudyError(f"The features at '{name}' hold NaN or infinity. Set 'dtype: float32', or check the weights.")
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).cpu().numpy()


def extract(
    runner: Runner,
    stimuli: Embeddings,
    tap_names: Sequence[str],
    path: Path,
    settings: str,
    batch_size: int | None = None,
) -> None:
    """`settings` stands for all that the features depend on. Only a partial file with the same is resumed."""
    taps = resolve_taps(runner.family, runner.model, tap_names)

    def encode(frames: list[Pixels]) -> dict[str, np.ndarray]:
        return {name: _to_numpy(name, tensor) for name, tensor in runner.features(frames, taps).items()}

    runner.start_photo(stimuli.reference(0))
    sample = encode([runner.pixels(stimuli.picture(0))])
    layout = {name: (block.shape[1:], block.dtype) for name, block in sample.items()}
    writer = Writer(path, stimuli.labels, layout, runner.provenance() | {"settings": settings})
    if writer.stored:
        print(f"Resuming at frame {writer.stored} of {writer.frames}.", flush=True)
    same_as = stimuli.same_as

    def repeat_until(end: int) -> None:
        while writer.stored < end:
            writer.repeat(same_as[writer.stored])

    def store(rows: list[int], blocks: Mapping[str, np.ndarray]) -> None:
        for run in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows) > 1) + 1):
            repeat_until(rows[run[0]])
            writer.append({name: block[run[0] : run[-1] + 1] for name, block in blocks.items()})
        writer.commit()

    distinct = [row for row in range(writer.stored, writer.frames) if same_as[row] == row]
    size = batch_size or _batch_size(runner, sample)
    with ThreadPoolExecutor(1) as disk:
        writing: Future[None] = disk.submit(writer.commit)
        batches = run_batches(runner, stimuli, distinct, size, lambda _, frames: encode(frames), encode, primed_row=0)
        for rows, blocks in batches:
            writing.result()
            writing = disk.submit(store, rows, blocks)
        writing.result()
    repeat_until(writer.frames)
    writer.finish()


def _batch_size(runner: Runner, sample: Mapping[str, np.ndarray]) -> int:
    tokens = max(block.size // block.shape[-1] for block in sample.values()) // runner.setup.images
    by_tokens = BATCH_TOKENS[runner.device.type] // max(tokens, 128)
    return max(1, min(by_tokens, BATCH_BYTES // sum(block.nbytes for block in sample.values()), 64))
