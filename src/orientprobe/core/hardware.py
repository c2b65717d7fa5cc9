"""What this machine offers, found without importing torch."""

import os
import subprocess
from pathlib import Path


def cpu_has_bfloat16() -> bool:
    flags = Path("/proc/cpuinfo")
    return flags.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(flags.read_text().split())


def gpu_generation() -> int | None:
    """The first card's compute capability, rounded down. None without a card, and 0 if its driver does not say."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, check=True, timeout=30).stdout
    except (OSError, subprocess.SubprocessError):
        # A card with a broken driver still counts, so that jobs fail with the cause and do not crawl on the CPU.
        return 0 if Path("/dev/nvidia0").exists() else None
    major = answer.partition(".")[0]
    return int(major) if major.isdigit() else 0


def threads() -> int:
    """The cores that this process may use. Snakemake sets OMP_NUM_THREADS to a job's share."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(os.environ.get("OMP_NUM_THREADS") or cores))
