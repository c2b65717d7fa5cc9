"""Extraction on a GPU, with the paper's four towers at full size and random weights. Needs no Snakemake."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.harness import Prepared, Timing, peak_gib, report
from benchmarks.models import _extract, _features_agree, _random_tower, _tower_loop, _whole

BLENDED = {"kind": "blended", "foreground": "sample:cat", "background": "sample:coffee", "size": [500, 375]}
PAPER_FRAMES = {"onevision": 180, "qwen": 180, "llava15": 360, "llava16": 360}
LONGER = 8


def _watched(work: Prepared) -> tuple[Timing, float]:
    """With the share of the time in which the GPU ran a kernel, in percent."""
    query = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--id=0", "--loop-ms=50"]
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as sampler:
        time.sleep(1.2)  # until the last run has left its readings
        started = time.perf_counter()
        try:
            result = work()
        finally:
            seconds = time.perf_counter() - started
            sampler.terminate()
        readings = [int(line) for line in sampler.communicate()[0].split()]
    return Timing(seconds, peak_gib(), result), float(np.mean(readings[-max(1, round(seconds / 0.05)) :]))


def _pictures(name: str, frames: int) -> dict[str, Any]:
    return BLENDED | {"angles": {"step": 360 / frames}} if name.startswith("llava") else _whole(frames)


def gpu(folder: Path, names: Iterable[str] = PAPER_FRAMES) -> None:
    if not torch.cuda.is_available():
        print("Extraction on a GPU: unmeasured, since this machine has none")
        return
    print(f"On an {torch.cuda.get_device_name()}, with torch {torch.__version__}:")
    for name in names:
        frames, setup = PAPER_FRAMES[name], _random_tower(folder, name, "cuda")
        loop = _tower_loop(folder, _pictures(name, frames), setup)
        theirs = min((_watched(loop)[0] for _ in range(2)), key=lambda timing: timing.seconds)
        extraction = _extract(folder, _pictures(name, frames), setup)
        agreement = _features_agree(extraction(), theirs.result)
        for times in (1, LONGER):  # the loop's time for each frame does not change with their number
            (folder / "features.h5").unlink()
            ours, busy = _watched(lambda: extraction(_pictures(name, times * frames)))  # noqa: B023
            report(
                f"Extraction on a GPU, {name}, {times * frames} frames",
                "a loop over the tower",
                ours,
                theirs._replace(seconds=times * theirs.seconds),
                4,
                f"{agreement}; the GPU is busy {busy:.0f}% of the time (target 80%)",
            )
        (folder / "features.h5").unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        gpu(Path(scratch), sys.argv[1:])
