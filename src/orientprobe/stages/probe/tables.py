"""The tables that set each probe beside its controls."""

from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from orientprobe.config.taps import main_taps
from orientprobe.core.angles import on_circle, to_plane
from orientprobe.jobs.analysis import tap_for
from orientprobe.jobs.case import PLACE, Case, CaseResults, Row, StageTables
from orientprobe.jobs.place import Role
from orientprobe.probing.bootstrap import FEWEST_UNITS, split_estimate
from orientprobe.probing.splits import codes
from orientprobe.probing.targets import Angle, Number, Target
from orientprobe.stages.probe.normality import normality
from orientprobe.stages.probe.pairs import PAIR_COLUMNS, Contenders, contenders, pair_rows
from orientprobe.stages.probe.readouts import r_squared
from orientprobe.stages.probe.result import Probed, Probes, Scores
from orientprobe.stages.probe.scoring import Outcome, Tested, score_columns, scored_rows

FLIP = 135  # an error beyond this is nearer to a half turn than to a quarter
ANGLE_BINS = 12
_SOURCE = f"{PLACE} tap pooling source"
COLUMNS = {
    "probes": f"{_SOURCE} split n_train n_test alpha_sin alpha_cos mae ci_low ci_high max min chance flip_rate "
    "mae_period median r2_cos r2_sin mae_harmonic median_harmonic target accuracy balanced_accuracy r2 alpha "
    "kind",
    "predictions": f"{_SOURCE} split fold photo angle predicted error group predicted_harmonic target label",
    "comparisons": f"{PLACE} tap pooling split control difference ci_low ci_high units verdict target",
    "normality": f"{PLACE} tap source ks ks_p lilliefors_p",
    "errors_by_angle": f"{_SOURCE} angle n mae ci_low ci_high target",
    "learning_curve": f"{_SOURCE} photos n_test mae ci_low ci_high target accuracy",
    "reading_map": f"{_SOURCE} row column cos sin target",
    "photos": f"{PLACE} tap pooling photo group n mae target accuracy",
}


def probe_rows(
    place: Mapping[str, str], found: Mapping[Role, Probed], seed: int, wanted: Container[str] = COLUMNS
) -> Iterator[Row]:
    """Tables that take long are left out unless they are `wanted`."""
    trained = found["trained"]
    chance = trained.target.chance_errors()
    for tap, poolings in trained.scores.items():
        for pooling, splits in poolings.items():
            for split in splits:
                scores = {role: each.scores[tap_for(role, tap)][pooling][split] for role, each in found.items()}
                where = {**place, "tap": tap, "pooling": pooling, "split": split, "target": trained.name}
                yield from _split_rows(where, trained, scores, chance, seed)
                if (pooling, split) == ("flat", "random") and "normality" in wanted:
                    for role, each in scores.items():
                        errors = trained.target.errors(each.predicted, each.row)
                        yield "normality", {**where, "source": role, **normality(errors)}
                if split == "photo" and tap in main_taps(trained.scores) and "photos" in wanted:
                    yield from _photo_rows(where, trained, scores, seed)


def _outcome(target: Target, row: np.ndarray, predicted: np.ndarray, fitted: Scores | None = None) -> Outcome:
    error = target.errors(predicted, row)
    if isinstance(target, Angle):
        summary = _angle_summary(target, row, error, predicted, fitted)
        return Outcome(error, predicted, summary, {"predicted_harmonic": fitted and fitted.harmonic})
    summary = {"alpha": fitted.alphas[0]} if fitted else {}
    if isinstance(target, Number):
        summary["r2"] = r_squared(target.encode(predicted), target.encode(target.labels[row]))
    return Outcome(error, predicted, summary)


def _angle_summary(
    target: Angle, row: np.ndarray, error: np.ndarray, predicted: np.ndarray, fitted: Scores | None
) -> dict[str, Any]:
    true = to_plane(target.labels[row])
    points = fitted.points if fitted and fitted.points is not None else to_plane(predicted)
    summary: dict[str, Any] = {"flip_rate": np.mean(np.abs(error) > FLIP)}
    summary |= {"r2_cos": r_squared(points.real, true.real), "r2_sin": r_squared(points.imag, true.imag)}
    if fitted and fitted.harmonic is not None:
        harmonic = np.abs(target.errors(fitted.harmonic, row))
        summary |= {"mae_harmonic": harmonic.mean(), "median_harmonic": np.median(harmonic)}
        summary |= {"alpha_cos": fitted.alphas[0], "alpha_sin": fitted.alphas[1], "mae_period": fitted.mae_period}
    return summary


def _split_rows(
    where: Mapping[str, str], frames: Probed, scores: Mapping[Any, Scores], set_chance: np.ndarray, seed: int
) -> Iterator[Row]:
    trained, split, target = scores["trained"], where["split"], frames.target
    row, photo, units = trained.row, frames.photo[trained.row], frames.units(split, trained)
    chance = set_chance[row]
    if split == "random" and len(np.unique(units)) < FEWEST_UNITS[split]:
        chance = np.full(len(row), set_chance.mean())  # a lone frame can lie at the best guess, and score 0°
    described = {"fold": trained.fold} | ({"angle": frames.labels[row]} if isinstance(target, Angle) else {})
    described |= {"photo": frames.photo_names.astype(object)[photo], "group": frames.group_names.astype(object)[photo]}
    outcomes = {role: _outcome(target, row, each.predicted, each) for role, each in scores.items()}
    outcomes |= {"shuffled": Outcome(trained.shuffled_error), "nearest": _outcome(target, row, trained.nearest)}
    return scored_rows(where, Tested(target, split, row, units, chance, trained.n_train, described), outcomes, seed)


def _photo_rows(where: Mapping[str, str], frames: Probed, scores: Mapping[Role, Scores], seed: int) -> Iterator[Row]:
    row = scores["trained"].row

    def interval(errors: np.ndarray, rows: np.ndarray) -> dict[str, float]:
        return score_columns(split_estimate(errors, frames.group[rows], "photo", seed, resample=False), frames.target)

    for role, each in scores.items():
        errors, source = frames.errors(each), {**where, "source": role}
        for centre, inside in _angle_bins(frames.labels[row]) if frames.kind == "angle" else ():
            found = interval(errors[inside], row[inside])
            yield "errors_by_angle", {**source, "angle": centre, "n": inside.sum(), **found}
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
    errors = np.bincount(photo, frames.errors(scores["trained"])) / counts
    score = {"accuracy": 1 - errors} if frames.kind == "category" else {"mae": errors}
    yield "photos", {**where, **names, "n": counts, **score}


def _angle_bins(angles: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """Each one's centre, and a mask of its frames."""
    angle, step = on_circle(angles), 360 / ANGLE_BINS
    bins = angle if len(np.unique(angle)) <= ANGLE_BINS else np.round(angle / step) * step % 360
    return ((centre, bins == centre) for centre in np.unique(bins))


def probed_by_role(case: CaseResults, target: int = 0) -> dict[Role, Probed]:
    found = case.by_role("probe", Probes)
    return {role: each.targets[target].without(case.case.untested_photos) for role, each in found.items()}


def rows(case: CaseResults) -> Iterator[Row]:
    if found := case.by_role("probe", Probes):
        yield from (case.provenance("extract", each.made_by) for role, each in found.items() if role != "pixels")
        if prompt := (made_by := found["trained"].made_by).get("prompt"):  # which taps in the language model read
            yield case.prompt("extract", made_by, prompt)
        for target in range(len(found["trained"].targets)):
            yield from probe_rows(case.place, probed_by_role(case, target), case.seed)


def rows_across_models(cases: Sequence[Case], results: Path) -> Iterator[Row]:
    untested = sorted({photo for case in cases for photo in case.untested_photos})
    paths = {case.model: results / case.files["probe"]["trained"][0] for case in cases if "probe" in case.files}
    by_target: dict[str, list[Contenders]] = {}
    for model, path in paths.items():
        for probed in Probes.load(path).targets:
            by_target.setdefault(probed.name, []).append(contenders(model, probed.without(untested)))
    for target, models in by_target.items():
        yield from pair_rows({"set": cases[0].set, "scale": cases[0].scale, "target": target}, models)


TABLES = StageTables(COLUMNS | PAIR_COLUMNS, rows, rows_across_models)
