"""The tables' columns, and reading and writing them so that text stays text."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from orientprobe.files import atomic

_PLACE = "model set scale"
_PROBE = f"{_PLACE} tap pooling source split"
_TRANSFER = "model scale tap source train test"
COLUMNS = {
    "probes": f"{_PROBE} n_train n_test alpha_sin alpha_cos mae ci_low ci_high max min chance flip_rate mae_period",
    "predictions": f"{_PROBE} fold photo angle predicted error",
    "comparisons": f"{_PLACE} tap pooling split control difference ci_low ci_high units verdict",
    "arcs": "set scale split fold start stop n_test",
    "normality": f"{_PLACE} tap source ks ks_p lilliefors_p",
    "substitution": f"{_PLACE} tap source order anchor target n predicted ratio",
    "features_needed": f"{_PLACE} tap source order anchor target needed share features varying",
    "refit": f"{_PLACE} tap source order k mae",
    "transfer": f"{_TRANSFER} n_test mae mae_foreground mae_period mae_pixels mae_foreground_pixels "
    "mae_untrained mae_foreground_untrained",
    "transfer_predictions": f"{_TRANSFER} angle predicted foreground_angle foreground_predicted",
    "answers": f"{_PLACE} n n_angle n_undetermined n_no_answer n_cut_off mae probe_mae chance "
    "within_5 within_20 within_45 "
    "accuracy_5 accuracy_20 accuracy_45 paper_mae paper_within_5 paper_within_20 paper_within_45 "
    "likelihood_mae likelihood_calibrated_mae likelihood_expected_error",
    "answer_counts": f"{_PLACE} answer count",
    "answer_frames": f"{_PLACE} photo angle status stated clockwise error likeliest likeliest_calibrated text",
    "interpolation": f"{_PLACE} tap source period mae chance difference ci_low ci_high verdict",
    "steering": f"{_PLACE} tap n_pairs swap swap_ci_low swap_ci_high probe random beyond_random_ci_low "
    "beyond_random_ci_high probe_share random_share verdict",
    "steering_pairs": f"{_PLACE} photo angle other_angle log_odds swap probe random step_norm",
    "sets": "set scale kind condition photos frames width height period ambiguous_frames",
    "provenance": f"{_PLACE} source stage checkpoint revision dtype device quantize preprocessing versions",
}
_TEXT = ["model", "set", "scale", "tap", "photo", "train", "test", "text", "answer", "checkpoint", "revision"]
_FORMULA = r"^(?=\s*[=+@]|\s*-(?!\d+(\.\d+)?$))"

Row = tuple[str, Mapping[str, Any]]  # a table's name, and one row of it or, where values are arrays, several


def build_tables(rows: Iterable[Row]) -> dict[str, pd.DataFrame]:
    parts: dict[str, dict[str, list[Any]]] = {name: {key: [] for key in keys.split()} for name, keys in COLUMNS.items()}
    for name, row in rows:
        count = max((len(value) for value in row.values() if isinstance(value, np.ndarray)), default=1)
        for key, column in parts[name].items():
            value = row.get(key)
            column.extend(value.tolist() if isinstance(value, np.ndarray) else [value] * count)
    return {name: pd.DataFrame(columns) for name, columns in parts.items()}


def write_table(table: pd.DataFrame, path: Path) -> None:
    # A leading apostrophe stops a spreadsheet from running a file name or an answer as a formula.
    texts = (key for key in ("photo", "text", "checkpoint") if key in table and len(table))
    safe = table.assign(**{key: table[key].astype(object).str.replace(_FORMULA, "'", regex=True) for key in texts})
    if "text" in safe and len(safe):
        safe["text"] = safe["text"].str.replace(r"\s+", " ", regex=True)
    with atomic(path) as partial:
        safe.to_csv(partial, sep="\t", index=False, float_format="%.7g", encoding="utf-8")


def read_table(path: Path | str) -> pd.DataFrame:
    # A set may be named NA or 007.
    return pd.read_csv(path, sep="\t", dtype=dict.fromkeys(_TEXT, str), keep_default_na=False, na_values=[""])
