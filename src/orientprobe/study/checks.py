"""`snakemake check`: its table, and the rates that it leaves for later plans."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tabulate import tabulate

from orientprobe.checkpoints.facts import Check
from orientprobe.core.files import read_json, write_json
from orientprobe.study.plan_table import size

HEADERS = ("model", "device", "dtype", "peak memory", "frames/s", "prompt tokens/s", "s/token", "off its own pass")


def _path(results: Path) -> Path:
    return results / "check.json"


def save_checks(results: Path, checks: Mapping[str, Check]) -> None:
    write_json(_path(results), {name: check.model_dump() for name, check in checks.items()})


def load_checks(results: Path, device: str) -> dict[str, Check]:
    """Those that reached this kind of device."""
    stored = read_json(_path(results)) if _path(results).exists() else {}
    checks = {name: Check.model_validate(fields) for name, fields in stored.items()}
    return {name: check for name, check in checks.items() if check.device.startswith(device)}


def _row(name: str, check: Check) -> Sequence[str]:
    if check.problem:
        return [name, check.device, check.dtype, "FAILED"]
    language = [f"{check.prompt_tokens_per_second:,.0f}", f"{check.seconds_per_step:.3f}"]
    rates = [f"{check.frames_per_second:,.1f}", *(language if check.seconds_per_step else ["", ""])]
    return [name, check.device, check.dtype, size(check.peak_bytes), *rates, f"{check.difference:.2%}"]


def describe_checks(checks: Mapping[str, Check]) -> str:
    rows = [[*_row(name, check), *[""] * len(HEADERS)][: len(HEADERS)] for name, check in checks.items()]
    problems = [f"{name}: {check.problem}" for name, check in checks.items() if check.problem]
    closing = problems or ["Every model runs. Plans now use these rates."]
    return "\n".join([tabulate(rows, HEADERS, disable_numparse=True), "", *closing])
