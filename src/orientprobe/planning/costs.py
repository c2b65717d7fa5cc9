"""What a job will take, from its size. docs/cluster.md says what these rates rest on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from orientprobe.config import Model
from orientprobe.hardware import cpu_has_bfloat16
from orientprobe.planning.job import Cost

GPU_FLOPS = 100e12
CORE_FLOPS = {2: 170e9, 4: 70e9}  # by the bytes of the dtype
GRAM_FLOPS = 70e9
DISK_RATE = 300e6
START_SECONDS = 8
GPU_TOKEN_SECONDS, CORE_MEMORY_RATE = 0.04, 10e9
LIGHT_SECONDS = 10  # below this, start-up outweighs the work, and one core a job does the most
MB = 1e6


@dataclass(frozen=True)
class Machine:
    gpu: bool
    cores: int  # that one model job may take
    memory_mb: float = 0  # that jobs share, if they run on this machine
    model_jobs: int = 1

    @property
    def device(self) -> str:
        return "cuda" if self.gpu else "cpu"

    def model_threads(self, memory_mb: float) -> int:
        """Several jobs on few cores each beat one on all: start-up uses one core, and a batch scales badly."""
        side_by_side = 1 if self.gpu else max(1, min(self.model_jobs, int(self.memory_mb / memory_mb)))
        return max(1, self.cores // side_by_side)

    def value_bytes(self, dtype: str) -> int:
        return 4 if dtype == "float32" or (dtype == "auto" and not self.gpu and not cpu_has_bfloat16()) else 2


def features_of(view: Mapping[str, Any] | None) -> dict[str, int]:
    return {tap: math.prod(shape) for tap, shape in view["shapes"].items()} if view else {}


def model_cost(
    machine: Machine,
    model: Model,
    facts: Mapping[str, Any],
    view: Mapping[str, Any] | None,
    frames: int,
    prompts: int = 0,
    steps: int = 0,
    stored: int = 0,
) -> Cost:
    """`frames` go through the tower, `prompts` through the language model, and `steps` tokens are decoded in turn."""
    if not view:
        return Cost(frames=frames, gpu=machine.gpu, known=False)
    width = machine.value_bytes(model.dtype)
    language = facts["parameters"] - facts["vision_parameters"] if prompts else 0
    # Two operations a weight and token, and a quarter more for attention.
    flops = 2.5 * (
        facts["vision_parameters"] * view["tokens_encoded"] * frames + language * view["prompt_tokens"] * prompts
    )
    core_seconds = flops / CORE_FLOPS[width] + steps * language * width / CORE_MEMORY_RATE + 0.005 * frames
    weights, disk = (facts["vision_parameters"] + language) * width, frames * stored * width
    # On a CPU the keys and values of a batch of 12, and one copy of them, are in main memory too.
    cache = (
        0
        if machine.gpu or not prompts
        else 48 * facts["language_layers"] * facts["language_width"] * view["prompt_tokens"] * width
    )
    memory = (5000 if machine.gpu else 3000) + (1.3 * weights + cache + 6 * stored * width) / MB
    threads = 1 if core_seconds < LIGHT_SECONDS else machine.model_threads(memory)
    seconds = flops / GPU_FLOPS + steps * GPU_TOKEN_SECONDS if machine.gpu else core_seconds / threads
    return Cost(
        seconds=START_SECONDS + seconds + (weights + disk) / DISK_RATE,
        threads=threads,
        memory_mb=memory,
        disk=disk,
        frames=frames,
        gpu=machine.gpu,
    )


def stimuli_cost(frames: int, photos: int, values: int) -> Cost:
    disk = (frames + photos) * values
    return Cost(seconds=1 + disk / 50e6, memory_mb=2000, disk=disk, known=values > 0)


def analysis_cost(frames: int, features: list[int], folds: int, held_bytes: int = 0) -> Cost:
    """`held_bytes` is the memory that the job keeps for each feature."""
    products = folds * frames**2 * sum(features) / GRAM_FLOPS
    solving = folds * len(features) * (0.03 + 30 * frames**3 / GRAM_FLOPS)
    core_seconds = products + solving + sum(features) * (2 * frames / DISK_RATE + held_bytes / 200e6)
    threads = 1 if core_seconds < LIGHT_SECONDS else 4
    matrices = min(folds * threads * 8 * frames**2, 2**29) + 64 * frames**2 + 500_000 * frames
    memory = 700 + (matrices + held_bytes * max(features, default=0)) / MB
    return Cost(seconds=1 + core_seconds / threads, threads=threads, memory_mb=memory, known=bool(features))
