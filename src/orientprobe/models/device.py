"""Choosing the device and the dtype."""

import os

import torch

from orientprobe.errors import StudyError
from orientprobe.hardware import cpu_has_bfloat16, threads

_SLURM_GPU_VARIABLES = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")


def choose_device(setting: str) -> torch.device:
    torch.set_num_threads(threads())
    given = setting == "cuda" or any(os.environ.get(name) for name in _SLURM_GPU_VARIABLES)
    if setting == "cpu" or not (given or torch.cuda.is_available()):
        return torch.device("cpu")
    try:
        torch.ones(1, device="cuda").sum().item()  # a GPU can be listed and still have no kernels for this torch
    except (RuntimeError, AssertionError) as error:
        raise StudyError(
            f"This job was given a GPU and cannot use it: {str(error).splitlines()[0]} (torch {torch.__version__}). "
            "Install a torch that suits the node's driver, or set 'device: cpu' in the config."
        ) from None
    torch.backends.cudnn.allow_tf32 = False  # so that float32 means float32
    return torch.device("cuda")


def choose_dtype(setting: str, device: torch.device) -> torch.dtype:
    if setting != "auto":
        return getattr(torch, setting)
    native = torch.cuda.get_device_capability()[0] >= 8 if device.type == "cuda" else cpu_has_bfloat16()
    return torch.bfloat16 if native else torch.float32


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return f"cuda ({torch.cuda.get_device_name()})"
    return f"cpu ({torch.backends.cpu.get_cpu_capability()})"
