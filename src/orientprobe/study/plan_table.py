"""The table of work still to do, which a dry run prints."""

from collections.abc import Sequence

from tabulate import tabulate

from orientprobe.core.specs import Cost
from orientprobe.jobs.costs import CORE_FLOPS, GPU_FLOPS, START_SECONDS, Machine

HEADERS = ("model", "jobs", "frames", "download", "embeddings disk", "peak memory", "GPU-hours", "CPU-hours")


def size(count: float) -> str:
    if count >= 1e9:
        return f"{count / 1e9:,.2f} GB"
    return f"{count / 1e6:.3g} MB" if count < 1e8 else f"{count / 1e6:.0f} MB"


def _row(name: str, costs: Sequence[Cost]) -> list[str]:
    unsure = "" if all(cost.known for cost in costs) else " + ?"
    figures = [
        size(sum(cost.download for cost in costs)),
        size(sum(cost.disk for cost in costs)),
        size(1e6 * max((cost.memory_mb for cost in costs), default=0)),
        f"{sum(cost.seconds for cost in costs if cost.gpu) / 3600:.2f}",
        f"{sum(cost.seconds * cost.threads for cost in costs if not cost.gpu) / 3600:.2f}",
    ]
    frames = sum(cost.frames for cost in costs)
    return [name, f"{len(costs):,}", f"{frames:,}", *(figure + unsure for figure in figures)]


def describe_plan(
    jobs: Sequence[tuple[str, Cost]], dtypes: dict[str, str], machine: Machine, imported: Sequence[str] = ()
) -> str:
    """`jobs` has each job's model, if any, and its cost. `dtypes` has every model."""
    rows = [
        _row(name or "(stimuli, summaries)", [cost for owner, cost in jobs if owner == name])
        for name in [*sorted(dtypes), *imported, ""]
    ]
    total = _row("total", [cost for _, cost in jobs])
    table = tabulate([*rows, total], HEADERS, disable_numparse=True, colalign=["left", *["right"] * 7])
    where = "GPUs" if machine.gpu else "the cluster's CPUs" if machine.cluster else "this machine's CPU"
    notes = [f"Models run on {where}, in {_by_value(dtypes)}."] if dtypes else []
    least = {name: max((cost.gpu_bytes for owner, cost in jobs if owner == name), default=0) for name in sorted(dtypes)}
    if needs := [f"{count / 1e9:.0f} GB ({name})" for name, count in least.items() if count]:
        notes.append(f"A card needs about {', '.join(needs)}, for one frame at a time.")
    if machine.checks:
        devices = {name: check.device for name, check in machine.checks.items()}
        notes.append(f"The times of {', '.join(sorted(devices))} use rates measured on {_by_value(devices)}.")
    if dtypes.keys() - machine.checks.keys():
        rate = f"{GPU_FLOPS / 1e12:.0f} TFLOP/s on a GPU"
        if not machine.gpu:
            rate = f"{CORE_FLOPS[2] / 1e9:.0f} GFLOP/s a core in bfloat16 and {CORE_FLOPS[4] / 1e9:.0f} in float32"
        notes.append(
            f"{'Other times' if machine.checks else 'Times'} assume {rate}. 'snakemake check' measures the rate."
        )
    notes.append(f"Times are rough. They allow {START_SECONDS} s to start a model job, and answers to max_new_tokens.")
    if not all(cost.known for _, cost in jobs):
        notes.append("'?' marks what needs a missing picture, or the small files that 'snakemake plan' fetches.")
    return "\n".join(["Plan of the work still to do:", table, *notes])


def _by_value(of_model: dict[str, str]) -> str:
    values = sorted(set(of_model.values()))
    if len(values) == 1:
        return values[0]
    return " and ".join(
        f"{value} ({', '.join(name for name in sorted(of_model) if of_model[name] == value)})" for value in values
    )
