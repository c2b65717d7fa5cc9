"""Walks a study's results, and yields the rows of every table."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from orientprobe.analysis.splits import all_folds
from orientprobe.analysis.steering import steering_effect
from orientprobe.angles import on_circle, wrap
from orientprobe.answer_store import read_answers
from orientprobe.config import Probe as ProbeSettings
from orientprobe.config import main_taps
from orientprobe.files import read_json
from orientprobe.store import Embeddings
from orientprobe.tables.answers import answer_rows
from orientprobe.tables.probes import interpolation_rows, probe_rows, read_scores
from orientprobe.tables.tsv import Row

Place = Mapping[str, str]


def study_rows(
    sets: Sequence[Mapping[str, Any]], results: Sequence[Mapping[str, Any]], settings: ProbeSettings, seed: int
) -> Iterator[Row]:
    periods = {described["set"]: described["period"] for described in sets}
    for described in sets:
        yield from _set_rows(described, settings)
    for result in results:
        place = {key: result[key] for key in ("model", "set", "scale")}
        with Embeddings(result["embeddings"]["trained"]) as embeddings:
            taps, angles = main_taps(embeddings.features), embeddings.labels.angle
        for source, path in result["embeddings"].items():
            if source != "pixels":
                with Embeddings(path) as embeddings:
                    yield "provenance", {**embeddings.attributes, **place, "stage": "extract"}
        yield from probe_rows(place, result["probes"], seed)
        yield from interpolation_rows(place, result["and_back"], seed)
        yield from _substitution_rows(place, result["substitution"], taps)
        yield from _transfer_rows(place, result["transfer"], periods)
        if "answers" in result:
            answers = read_answers(result["answers"])
            probe = read_scores(result["probes"]["trained"])[taps[0], "flat", "random"]
            yield from answer_rows(place, answers, angles, np.abs(wrap(probe["predicted"] - probe["angle"])).mean())
            yield _provenance_row(place, "ask", answers[0]["made_by"])
        if "steering" in result:
            yield from _steering_rows(place, read_json(result["steering"]), seed)


def _provenance_row(place: Place, stage: str, made_by: Mapping[str, Any]) -> Row:
    texts = {
        key: json.dumps(value, sort_keys=True) if isinstance(value, dict) else value for key, value in made_by.items()
    }
    return "provenance", {**texts, **place, "stage": stage}


def _set_rows(described: Mapping[str, Any], settings: ProbeSettings) -> Iterator[Row]:
    with Embeddings(described["pixels"]) as stimuli:
        labels, same_as, (height, width, _) = stimuli.labels, stimuli.same_as, stimuli.shape("pixels")
    circle = on_circle(labels.angle)
    ambiguous = np.isin(same_as, same_as[circle != circle[same_as]]).sum()
    counts = {"photos": len(set(labels.photo)), "frames": len(circle), "ambiguous_frames": ambiguous}
    yield "sets", {**described, **counts, "width": width, "height": height}
    for fold in all_folds(labels.angle, labels.photo, settings):
        if fold.arc:
            arc = {"split": fold.split, "fold": fold.number, "start": fold.arc[0], "stop": fold.arc[1]}
            yield "arcs", {**described, **arc, "n_test": len(fold.test)}


def _substitution_rows(place: Place, files: Mapping[str, str], taps: Sequence[str]) -> Iterator[Row]:
    for source, path in files.items():
        found = read_json(path)
        for tap in taps:
            record = found["pixels" if source == "pixels" else tap]
            where = {**place, "tap": tap, "source": source, "anchor": record["anchor"]}
            for curve in record["curves"]:
                predicted = np.array(curve["predicted"])
                ratio = np.abs(wrap(predicted - record["anchor"]) / wrap(curve["target"] - record["anchor"]))
                yield (
                    "substitution",
                    {**where, **curve, "n": np.array(curve["n"]), "predicted": predicted, "ratio": ratio},
                )
                yield (
                    "features_needed",
                    {**where, **curve, "features": record["features"], "varying": record["varying"]},
                )
            for refit in record["refits"]:
                yield "refit", where | refit


def _transfer_rows(place: Place, files: Mapping[str, str], periods: Mapping[str, float | None]) -> Iterator[Row]:
    def mae(record: Mapping[str, Any], predicted: str, true: str, period: float = 360) -> float:
        return np.abs(wrap(np.subtract(record[predicted], record[true]), period)).mean()

    found = {source: read_json(path) for source, path in files.items()}
    for tap, tests in found.get("trained", {}).items():
        for test, record in tests.items():
            where = {**place, "tap": tap, "source": "trained", "train": place["set"], "test": test}
            row = {**where, "n_test": len(record["angle"])}
            if period := min(filter(None, [periods[place["set"]], periods[test]]), default=None):
                row["mae_period"] = mae(record, "period_predicted", "angle", period)
            for source, taps in found.items():
                if scored := taps["pixels" if source == "pixels" else tap].get(test):
                    suffix = "" if source == "trained" else f"_{source}"
                    row[f"mae{suffix}"] = mae(scored, "predicted", "angle")
                    row[f"mae_foreground{suffix}"] = mae(scored, "foreground_predicted", "foreground_angle")
            yield "transfer", row
            yield "transfer_predictions", where | {key: np.array(values) for key, values in record.items()}


def _steering_rows(place: Place, found: Mapping[str, Any], seed: int) -> Iterator[Row]:
    pairs = {key: np.array([pair[key] for pair in found["pairs"]]) for key in found["pairs"][0]}
    units = pairs["photo"] if len(set(pairs["photo"])) > 1 else np.arange(len(pairs["photo"]))
    yield "steering_pairs", {**place, **pairs}
    yield (
        "steering",
        {**place, "tap": found["tap"], **steering_effect(pairs["probe"], pairs["random"], pairs["swap"], units, seed)},
    )
    yield _provenance_row(place, "steer", found["made_by"])
