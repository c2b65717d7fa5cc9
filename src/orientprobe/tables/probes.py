"""Each probe beside its controls."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from orientprobe.analysis.bootstrap import estimate
from orientprobe.analysis.normality import normality
from orientprobe.angles import on_circle, wrap
from orientprobe.files import read_json
from orientprobe.tables.tsv import Row

FLIP = 135  # an error beyond this is nearer to a half turn than to a quarter
Scores = dict[tuple[str, str, str], dict[str, Any]]


def read_scores(path: str) -> Scores:
    """By tap, pooling and split."""
    return {
        (record["tap"], record["pooling"], record["split"]): {
            key: np.array(value) if isinstance(value, list) else value for key, value in record.items()
        }
        for record in read_json(path)
    }


def _units(record: Mapping[str, Any]) -> np.ndarray:
    """What is drawn anew in a repeat of this split, and so what the bootstrap resamples."""
    if record["split"] == "random":
        return on_circle(record["angle"])
    return record["photo" if record["split"] == "photo" else "fold"]


def probe_rows(place: Mapping[str, str], files: Mapping[str, str], seed: int) -> Iterator[Row]:
    scores = {source: read_scores(path) for source, path in files.items()}
    for (tap, pooling, split), trained in scores["trained"].items():
        where, angle, units = (
            {**place, "tap": tap, "pooling": pooling, "split": split},
            trained["angle"],
            _units(trained),
        )
        records = {
            source: found["pixels" if source == "pixels" else tap, pooling, split] for source, found in scores.items()
        }
        records["shuffled"] = {"predicted": np.full(len(angle), np.nan)}
        records["nearest"] = {"predicted": trained["nearest"]}
        sizes = {}
        for source, record in records.items():
            error = trained["shuffled_error"] if source == "shuffled" else wrap(record["predicted"] - angle)
            size = sizes[source] = np.abs(error)
            frames = {key: trained[key] for key in ("fold", "photo", "angle")}
            yield (
                "predictions",
                {**where, "source": source, **frames, "predicted": record["predicted"], "error": error},
            )
            mae = estimate(size, units, seed)
            summary = {
                "n_train": trained["n_train"],
                "n_test": len(angle),
                "alpha_sin": record.get("alpha_sin"),
                "alpha_cos": record.get("alpha_cos"),
                "mae": mae.mean,
                "ci_low": np.clip(mae.low, 0, 180),
                "ci_high": np.clip(mae.high, 0, 180),
                "max": size.max(),
                "min": size.min(),
                "chance": trained["chance"].mean(),
            }
            if source != "shuffled":  # whose errors are means over the shuffles
                summary["flip_rate"] = np.mean(size > FLIP)
                summary["mae_period"] = record.get("mae_period")
            yield "probes", {**where, "source": source, **summary}
            if source in scores and (pooling, split) == ("flat", "random"):
                yield "normality", {**where, "source": source, **normality(error)}
        ours = sizes.pop("trained")
        for control, size in (sizes | {"chance": trained["chance"]}).items():
            yield "comparisons", {**where, "control": control, **_compare(ours, size, units, seed)}


def _compare(errors: np.ndarray, others: np.ndarray, units: np.ndarray, seed: int) -> dict[str, Any]:
    found = estimate(errors - others, units, seed)
    return {
        "difference": found.mean,
        "ci_low": found.low,
        "ci_high": found.high,
        "units": found.units,
        "verdict": found.verdict,
    }


def interpolation_rows(place: Mapping[str, str], files: Mapping[str, str], seed: int) -> Iterator[Row]:
    for source, path in files.items():
        for record in read_json(path):
            errors, chance = np.array(record["errors"]), np.array(record["chance"])
            scores = {"mae": errors.mean(), "chance": chance.mean(), **_compare(errors, chance, record["units"], seed)}
            yield "interpolation", {**place, "source": source, **record, **scores}
