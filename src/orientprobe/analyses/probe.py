"""The probes of every tap, pooling and split, each beside its controls."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, Self

import numpy as np

from orientprobe.analyses.base import PLACE, Analysis, Row, Source, Sources, tap_for
from orientprobe.angles import on_circle, wrap
from orientprobe.config import Probe, Study
from orientprobe.costs import analysis_cost
from orientprobe.probing.bootstrap import compare, estimate
from orientprobe.probing.controls import chance_errors, nearest_frame
from orientprobe.probing.normality import normality
from orientprobe.probing.periodic import periodic_errors
from orientprobe.probing.probe import fit_folds
from orientprobe.probing.splits import all_folds
from orientprobe.specs import Role
from orientprobe.storage.embeddings import Embeddings, Labels
from orientprobe.storage.results import Array, Result

FLIP = 135  # an error beyond this is nearer to a half turn than to a quarter
_PROBE = f"{PLACE} tap pooling source split"


class Scores(Result):
    """One split. The arrays run over the test frames of all its folds."""

    split: str
    n_train: int
    alpha_sin: float
    alpha_cos: float
    row: Array
    fold: Array
    predicted: Array
    nearest: Array
    shuffled_error: Array
    mae_period: float | None


class Probed(Result):
    angle: Array
    photo: Array
    scores: dict[str, dict[str, dict[str, Scores]]]  # by tap, pooling and split
    made_by: dict[str, str]


def score_splits(
    features: Any, labels: Labels, settings: Probe, seed: int, period: float | None = None
) -> dict[str, Scores]:
    angle, found = labels.angle, {}
    periodic = periodic_errors(features, labels, period, settings) if period else None
    probes = fit_folds(features, angle, all_folds(angle, labels.photo, settings), settings.shuffles, seed)
    for split, group in groupby(probes, key=lambda probe: probe.fold.split):
        folds = list(group)
        rows = np.concatenate([probe.fold.test for probe in folds])
        shuffled = np.concatenate([probe.shuffled for probe in folds], axis=1)
        found[split] = Scores(
            split=split,
            n_train=round(np.mean([len(probe.fold.train) for probe in folds])),
            alpha_sin=np.median([probe.alpha_sin for probe in folds]),
            alpha_cos=np.median([probe.alpha_cos for probe in folds]),
            row=rows,
            fold=np.concatenate([np.full(len(probe.fold.test), probe.fold.number) for probe in folds]),
            predicted=np.concatenate([probe.predicted for probe in folds]),
            nearest=np.concatenate([nearest_frame(angle, probe) for probe in folds]),
            shuffled_error=np.abs(wrap(shuffled - angle[rows])).mean(axis=0),
            mae_period=periodic.errors.mean() if periodic and split == "random" else None,
        )
    return found


class ProbeAnalysis(Analysis):
    rule = "probe"
    result = Probed
    tables = {
        "probes": f"{_PROBE} n_train n_test alpha_sin alpha_cos mae ci_low ci_high max min chance flip_rate mae_period",
        "predictions": f"{_PROBE} fold photo angle predicted error",
        "comparisons": f"{PLACE} tap pooling split control difference ci_low ci_high units verdict",
        "normality": f"{PLACE} tap source ks ks_p lilliefors_p",
    }
    settings: Probe
    seed: int
    period: int | None

    @classmethod
    def plan(cls, source: Source, sources: Sources, config: Study) -> Self | None:
        if source.place.turned_back:
            return None
        recipe, settings = source.recipe, config.probe
        folds = 1 + 7 * len(settings.arcs) + min(len(recipe.photos), settings.photo_folds)
        cost = analysis_cost(recipe.frames, list(source.widths.values()), folds)
        return cls(features=source.stored, settings=settings, seed=config.seed, period=recipe.period, cost=cost)

    def run(self, embeddings: Embeddings, results: Path) -> Probed:
        labels = embeddings.labels
        poolings: Sequence[str] = self.settings.pooling or (
            ["flat", "mean"] if len(set(labels.photo)) > 1 else ["flat"]
        )
        scores = {
            tap: {
                pooling: score_splits(embeddings.pooled(tap, pooling), labels, self.settings, self.seed, self.period)
                for pooling in poolings
            }
            for tap in embeddings.features
        }
        made_by = {key: str(value) for key, value in embeddings.attributes.items()}
        return Probed(angle=labels.angle, photo=labels.photo, scores=scores, made_by=made_by)

    @classmethod
    def rows(cls, place: Mapping[str, str], found: Mapping[Role, Probed], seed: int) -> Iterator[Row]:
        trained = found["trained"]
        chance = chance_errors(trained.angle)
        for role, probed in found.items():
            if role != "pixels":
                yield "provenance", {**probed.made_by, **place, "stage": "extract"}
        for tap, poolings in trained.scores.items():
            for pooling, splits in poolings.items():
                for split in splits:
                    scores = {role: each.scores[tap_for(role, tap)][pooling][split] for role, each in found.items()}
                    where = {**place, "tap": tap, "pooling": pooling, "split": split}
                    yield from _split_rows(where, trained, scores, chance, seed)


def _split_rows(
    where: Mapping[str, str], frames: Probed, scores: Mapping[Role, Scores], set_chance: np.ndarray, seed: int
) -> Iterator[Row]:
    trained = scores["trained"]
    angle, photo, chance = frames.angle[trained.row], frames.photo[trained.row], set_chance[trained.row]
    # What is drawn anew in a repeat of this split, and so what the bootstrap resamples.
    units = {"random": on_circle(angle), "photo": photo}.get(trained.split, trained.fold)
    predictions: dict[str, np.ndarray] = {role: each.predicted for role, each in scores.items()}
    predictions |= {"shuffled": np.full(len(angle), np.nan), "nearest": trained.nearest}
    fitted: Mapping[Any, Scores] = scores
    sizes = {}
    for source, predicted in predictions.items():
        error = trained.shuffled_error if source == "shuffled" else wrap(predicted - angle)
        size = sizes[source] = np.abs(error)
        by_frame = {"fold": trained.fold, "photo": photo, "angle": angle, "predicted": predicted, "error": error}
        yield "predictions", {**where, "source": source, **by_frame}
        mae = estimate(size, units, seed)
        summary = {"n_train": trained.n_train, "n_test": len(angle), "chance": chance.mean(), "mae": mae.mean}
        summary |= {"ci_low": np.clip(mae.low, 0, 180), "ci_high": np.clip(mae.high, 0, 180)}
        summary |= {"max": size.max(), "min": size.min()}
        if source != "shuffled":  # whose errors are means over the shuffles
            summary["flip_rate"] = np.mean(size > FLIP)
        if source in fitted:
            summary |= fitted[source].model_dump(include={"alpha_sin", "alpha_cos", "mae_period"})
            if (where["pooling"], trained.split) == ("flat", "random"):
                yield "normality", {**where, "source": source, **normality(error)}
        yield "probes", {**where, "source": source, **summary}
    ours = sizes.pop("trained")
    for control, size in (sizes | {"chance": chance}).items():
        yield "comparisons", {**where, "control": control, **compare(ours, size, units, seed)}
