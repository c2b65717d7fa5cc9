"""The table of work still to do, which a dry run prints."""

from collections.abc import Sequence

from tabulate import tabulate

from orientprobe.planning.costs import CORE_FLOPS, GPU_FLOPS, START_SECONDS
from orientprobe.planning.job import Job
from orientprobe.planning.records import missing_weights

HEADERS = ("model", "jobs", "frames", "download", "embeddings disk", "peak memory", "GPU-hours", "CPU-hours")


def _size(count: float) -> str:
    return (
        f"{count / 1e9:,.2f} GB"
        if count >= 1e9
        else f"{count / 1e6:.3g} MB"
        if count < 1e8
        else f"{count / 1e6:.0f} MB"
    )


def _row(name: str, jobs: Sequence[Job]) -> list[str]:
    costs = [job.cost for job in jobs]
    unsure = "" if all(cost.known for cost in costs) else " + ?"
    figures = [
        _size(sum(sum(missing_weights(job).values()) for job in jobs if job.rule == "download")),
        _size(sum(cost.disk for cost in costs)),
        _size(1e6 * max((cost.memory_mb for cost in costs), default=0)),
        f"{sum(cost.seconds for cost in costs if cost.gpu) / 3600:.2f}",
        f"{sum(cost.seconds * cost.threads for cost in costs if not cost.gpu) / 3600:.2f}",
    ]
    return [name, f"{len(jobs):,}", f"{sum(cost.frames for cost in costs):,}", *(figure + unsure for figure in figures)]


def describe_plan(waiting: Sequence[Job], models: Sequence[str], gpu: bool) -> str:
    rows = [
        _row(name or "(stimuli, summaries)", [job for job in waiting if job.model == name])
        for name in [*sorted(models), ""]
    ]
    table = tabulate([*rows, _row("total", waiting)], HEADERS, disable_numparse=True, colalign=["left", *["right"] * 7])
    notes = [
        "Models run on GPUs." if gpu else "Models run on this machine's CPU." if waiting else "",
        f"Times are rough. They count operations, and assume {GPU_FLOPS / 1e12:.0f} TFLOP/s on a GPU (not measured), "
        f"{CORE_FLOPS[2] / 1e9:.0f} GFLOP/s a core in bfloat16\nand {CORE_FLOPS[4] / 1e9:.0f} in float32 "
        f"(measured on an AMD EPYC), {START_SECONDS} s to start a model job, and answers that run to "
        "max_new_tokens.",
    ]
    if not all(job.cost.known for job in waiting):
        notes.append(
            "'?' marks what needs a checkpoint's small files or a missing picture. 'snakemake plan' fetches "
            "those files."
        )
    return "\n".join(["Plan of the work still to do:", table, *filter(None, notes)])
