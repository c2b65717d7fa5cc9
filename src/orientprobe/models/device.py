"""Opening the device that the plan chose, and living within its memory."""

import gc
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import TypeVar

import torch

from orientprobe.core.errors import StudyError
from orientprobe.core.hardware import cpu_has_bfloat16, threads

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class GpuFull(StudyError):
    def __init__(self, what: str = "One frame") -> None:
        super().__init__(f"{what} does not fit in the GPU's memory. Set 'quantize: 4bit', or ask for a larger card.")


def open_device(name: str) -> torch.device:
    if name == "cpu":
        torch.set_num_threads(threads())
        return torch.device("cpu")
    try:
        torch.ones(1, device="cuda").sum().item()  # a GPU can be listed and still have no kernels for this torch
    except (RuntimeError, AssertionError) as error:
        raise StudyError(
            f"This job was given a GPU and cannot use it: {str(error).splitlines()[0]} (torch {torch.__version__}). "
            "Install a torch that suits the card and its driver (docs/cluster.md), or set 'device: cpu' in the config."
        ) from None
    torch.backends.cudnn.allow_tf32 = False  # so that float32 means float32
    torch.set_num_threads(1)  # the cores prepare frames side by side, one each
    return torch.device("cuda", 0)


def native_dtype(device: torch.device) -> str:
    native = torch.cuda.get_device_capability(device)[0] >= 8 if device.type == "cuda" else cpu_has_bfloat16()
    return "bfloat16" if native else "float32"


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return f"cuda ({torch.cuda.get_device_name(device)})"
    return f"cpu ({torch.backends.cpu.get_cpu_capability()})"


def is_out_of_memory(error: RuntimeError) -> bool:
    # cuBLAS, cuDNN and the driver allocate outside torch, and report it in their own words.
    return isinstance(error, torch.OutOfMemoryError) or any(
        words in str(error) for words in ("out of memory", "_ALLOC_FAILED", "ALLOCATION_FAILED")
    )


def if_it_fits(work: Callable[[], Outcome], tries: int = 2) -> Outcome:
    """Raises GpuFull otherwise. A second try can succeed, once cached blocks have been given back."""
    for _ in range(tries):
        try:
            return work()
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        # Only here, past the handler, has the traceback let go of the failed pass's tensors.
        gc.collect()
        torch.cuda.empty_cache()
    raise GpuFull


class Batches:
    """Works through items in batches, which are halved for good whenever the GPU is full."""

    def __init__(self, size: int) -> None:
        self.size = size

    def run(self, items: Iterable[Item], work: Callable[[list[Item]], Outcome]) -> Iterator[tuple[list[Item], Outcome]]:
        stream, waiting = iter(items), list[Item]()
        while waiting := waiting + list(islice(stream, max(self.size - len(waiting), 0))):
            batch = waiting[: self.size]
            try:
                result = if_it_fits(partial(work, batch), tries=2 if len(batch) == 1 else 1)
            except GpuFull:
                if len(batch) == 1:
                    raise
                self.size = len(batch) // 2
                print(f"Out of GPU memory: going on with batches of {self.size}.", flush=True)
                continue
            del waiting[: len(batch)]
            yield batch, result
