"""How the report writes numbers and lists."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

MOST_NAMED = 4  # cases or models, before one sentence covers them all
NEITHER = "neither beats chance"  # in place of a verdict


def degrees(values: Sequence[float]) -> str:
    low, high = (f"{value:.{0 if value >= 10 else 1 if value >= 1 else 2}f}°" for value in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"


def listed(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"


def shortened(name: str, letters: int) -> str:
    """Without its middle, since names differ at their start or at their end."""
    return name if len(name) <= letters else f"{name[: (letters - 1) // 2]}…{name[-(letters // 2) :]}"


def signed_degrees(value: float) -> str:
    return ("−" if value < -0.005 else "") + degrees([abs(value)])


def signed(value: float) -> str:
    return f"{value:z.2f}".replace("-", "−")


def scored(row: Any, score: str = "accuracy") -> str:
    low, high = row[f"{score}_low"], row[f"{score}_high"]
    return f"{row[score]:z.2f}" + ("" if pd.isna(low) else f" ({low:z.2f} to {high:z.2f})")


def error_cell(value: float) -> str:
    return "" if pd.isna(value) else f"{value:.{2 if value < 10 else 1}f}"


def with_intervals(table: pd.DataFrame) -> pd.DataFrame:
    """Each score and its bounds in one cell."""
    for score in [name.removesuffix("_low") for name in table if name.endswith("_low") and name != "ci_low"]:
        cells = [None if pd.isna(row[score]) else scored(row, score) for row in table.to_dict("records")]
        table = table.assign(**{score: cells}).drop(columns=[f"{score}_low", f"{score}_high"])
    return table
