"""The tables that set each probe beside its controls."""

from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from orientprobe.config.taps import main_taps
from orientprobe.core.angles import on_circle, to_plane, wrap
from orientprobe.jobs.analysis import tap_for
from orientprobe.jobs.case import PLACE, Case, CaseResults, Row, StageTables
from orientprobe.jobs.place import Role
from orientprobe.probing.bootstrap import FEWEST_UNITS, split_estimate
from orientprobe.probing.chance import chance_errors
from orientprobe.probing.splits import codes
from orientprobe.probing.targets import Angle
from orientprobe.stages.probe.normality import normality
from orientprobe.stages.probe.pairs import PAIR_COLUMNS, pair_rows
from orientprobe.stages.probe.readouts import r_squared
from orientprobe.stages.probe.result import Probed, Scores
from orientprobe.stages.probe.scoring import Outcome, Tested, error_interval, scored_rows

FLIP = 135  # an error beyond this is nearer to a half turn than to a quarter
ANGLE_BINS = 12
_SOURCE = f"{PLACE} tap pooling source"
COLUMNS = {
    "probes": f"{_SOURCE} split n_train n_test alpha_sin alpha_cos mae ci_low ci_high max min chance flip_rate "
    "mae_period median r2_cos r2_sin mae_harmonic median_harmonic target accuracy balanced_accuracy r2 alpha",
    "predictions": f"{_SOURCE} split fold photo angle predicted error group predicted_harmonic target label",
    "comparisons": f"{PLACE} tap pooling split control difference ci_low ci_high units verdict target",
    "normality": f"{PLACE} tap source ks ks_p lilliefors_p",
    "errors_by_angle": f"{_SOURCE} angle n mae ci_low ci_high",
    "learning_curve": f"{_SOURCE} photos n_test mae ci_low ci_high",
    "reading_map": f"{_SOURCE} row column cos sin",
    "photos": f"{PLACE} tap pooling photo group n mae",
}


def probe_rows(
    place: Mapping[str, str], found: Mapping[Role, Probed], seed: int, wanted: Container[str] = COLUMNS
) -> Iterator[Row]:
    """Tables that take long are left out unless they are `wanted`."""
    trained = found["trained"]
    chance = chance_errors(trained.angle)
    for tap, poolings in trained.scores.items():
        for pooling, splits in poolings.items():
            for split in splits:
                scores = {role: each.scores[tap_for(role, tap)][pooling][split] for role, each in found.items()}
                where = {**place, "tap": tap, "pooling": pooling, "split": split}
                yield from _split_rows(where, trained, scores, chance, seed)
                if (pooling, split) == ("flat", "random") and "normality" in wanted:
                    for role, each in scores.items():
                        errors = wrap(each.predicted - trained.angle[each.row])
                        yield "normality", {**where, "source": role, **normality(errors)}
                if split == "photo" and tap in main_taps(trained.scores) and "photos" in wanted:
                    yield from _photo_rows(where, trained, scores, seed)


def _angle_outcome(target: Angle, row: np.ndarray, predicted: np.ndarray, fitted: Scores | None = None) -> Outcome:
    """With what only an angle has."""
    error, true = target.errors(predicted, row), to_plane(target.labels[row])
    points = fitted.points if fitted else to_plane(predicted)
    summary: dict[str, Any] = {"flip_rate": np.mean(np.abs(error) > FLIP)}
    summary |= {"r2_cos": r_squared(points.real, true.real), "r2_sin": r_squared(points.imag, true.imag)}
    if fitted:
        harmonic = np.abs(target.errors(fitted.harmonic, row))
        summary |= {"mae_harmonic": harmonic.mean(), "median_harmonic": np.median(harmonic)}
        summary |= fitted.model_dump(include={"alpha_sin", "alpha_cos", "mae_period"})
    return Outcome(error, predicted, summary, {"predicted_harmonic": fitted and fitted.harmonic})


def _split_rows(
    where: Mapping[str, str], frames: Probed, scores: Mapping[Any, Scores], set_chance: np.ndarray, seed: int
) -> Iterator[Row]:
    trained, split, target = scores["trained"], where["split"], Angle(frames.angle)
    row, photo, units = trained.row, frames.photo[trained.row], frames.units(split, trained)
    chance = set_chance[row]
    if split == "random" and len(np.unique(units)) < FEWEST_UNITS[split]:
        chance = np.full(len(row), set_chance.mean())  # a lone frame can lie at the best guess, and score 0°
    described = {"fold": trained.fold, "angle": frames.angle[row]}
    described |= {"photo": frames.photo_names.astype(object)[photo], "group": frames.group_names.astype(object)[photo]}
    outcomes = {role: _angle_outcome(target, row, each.predicted, each) for role, each in scores.items()}
    outcomes |= {"shuffled": Outcome(trained.shuffled_error), "nearest": _angle_outcome(target, row, trained.nearest)}
    return scored_rows(where, Tested(target, split, row, units, chance, trained.n_train, described), outcomes, seed)


def _photo_rows(where: Mapping[str, str], frames: Probed, scores: Mapping[Role, Scores], seed: int) -> Iterator[Row]:
    row = scores["trained"].row
    angle, step = on_circle(frames.angle[row]), 360 / ANGLE_BINS
    bins = angle if len(np.unique(angle)) <= ANGLE_BINS else np.round(angle / step) * step % 360

    def interval(errors: np.ndarray, rows: np.ndarray) -> dict[str, float]:
        found = split_estimate(errors, frames.group[rows], "photo", seed, resample=False)
        return error_interval(found, Angle(frames.angle))

    for role, each in scores.items():
        errors, source = frames.errors(each), {**where, "source": role}
        for centre in np.unique(bins):
            inside = bins == centre
            yield (
                "errors_by_angle",
                {**source, "angle": centre, "n": inside.sum(), **interval(errors[inside], row[inside])},
            )
        if each.curve:
            for point in each.curve.points:
                size = {"photos": point.photos, "n_test": len(point.errors)}
                yield "learning_curve", {**source, **size, **interval(point.errors, each.curve.row)}
        if each.reading is not None:
            (down, across) = np.indices(each.reading.shape[1:]).reshape(2, -1)
            (cos, sin) = each.reading.reshape(2, -1)
            yield "reading_map", {**source, "row": down, "column": across, "cos": cos, "sin": sin}
    tested, photo = np.unique(frames.photo[row]), codes(frames.photo[row])
    counts = np.bincount(photo)
    names = {"photo": frames.photo_names[tested], "group": frames.group_names[tested]}
    yield (
        "photos",
        {**where, **names, "n": counts, "mae": np.bincount(photo, frames.errors(scores["trained"])) / counts},
    )


def probed_by_role(case: CaseResults) -> dict[Role, Probed]:
    return {role: each.without(case.case.untested_photos) for role, each in case.by_role("probe", Probed).items()}


def rows(case: CaseResults) -> Iterator[Row]:
    if found := probed_by_role(case):
        yield from (case.provenance("extract", each.made_by) for role, each in found.items() if role != "pixels")
        yield from probe_rows(case.place, found, case.seed)


def rows_across_models(cases: Sequence[Case], results: Path) -> Iterator[Row]:
    untested = sorted({photo for case in cases for photo in case.untested_photos})
    paths = {case.model: results / case.files["probe"]["trained"][0] for case in cases if "probe" in case.files}
    if paths:
        models = ((model, Probed.load(path).without(untested)) for model, path in paths.items())
        yield from pair_rows({"set": cases[0].set, "scale": cases[0].scale}, models)


TABLES = StageTables(COLUMNS | PAIR_COLUMNS, rows, rows_across_models)
