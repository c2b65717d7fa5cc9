"""What a probe job finds."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from orientprobe.config.taps import main_pooling, main_taps
from orientprobe.core.angles import from_plane, on_circle, wrap
from orientprobe.probing.fitted import Solved, Weights
from orientprobe.probing.splits import Fold
from orientprobe.stages.probe.readouts import LearningCurve
from orientprobe.storage.results import Array, Result


class Solution(Result):
    """Of one fold, so that other analyses need not fit it again."""

    intercept: Array
    dual: Array | None = None
    weights: tuple[Array, Array, Array] | None = None

    @classmethod
    def of(cls, probe: Solved) -> "Solution":
        if probe.weights is None:
            return cls(intercept=np.array(probe.intercept), dual=probe.dual)
        weights = (probe.weights.standardised, probe.weights.scale, probe.weights.mean)
        return cls(intercept=np.array(probe.intercept), dual=probe.dual, weights=weights)


class Scores(Result):
    """One split. The arrays run over the test frames of all its folds."""

    n_train: int
    alpha_sin: float
    alpha_cos: float
    row: Array
    fold: Array
    points: Array  # predicted cos + i sin
    harmonic: Array  # the angle by both harmonics
    nearest: Array
    shuffled_error: Array
    mae_period: float | None = None
    curve: LearningCurve | None = None
    reading: Array | None = None
    solutions: list[Solution] = []  # for a main tap in the main pooling

    @cached_property
    def predicted(self) -> np.ndarray:
        return from_plane(self.points)

    def only(self, is_kept: np.ndarray) -> "Scores":
        """`is_kept` has a value for each of the set's frames."""
        by_frame = ("row", "fold", "points", "harmonic", "nearest", "shuffled_error")
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        fields |= {name: fields[name][is_kept[self.row]] for name in by_frame}
        fields |= {"curve": self.curve and self.curve.only(is_kept), "reading": None}
        return Scores(**fields)


class Probed(Result):
    angle: Array
    photo: Array  # these four as in splits.Numbering
    group: Array
    photo_names: Array
    group_names: Array
    scores: dict[str, dict[str, dict[str, Scores]]]  # by tap, pooling and split
    made_by: dict[str, str]

    def main_splits(self) -> dict[str, Scores]:
        poolings = self.scores[main_taps(self.scores)[0]]
        return poolings[main_pooling(poolings)]

    def without(self, photos: Sequence[str]) -> "Probed":
        """As if these photos had only been trained on."""
        if not photos:
            return self
        is_kept = ~np.isin(self.photo_names, photos)[self.photo]
        scores = {
            tap: {
                pooling: {split: each.only(is_kept) for split, each in splits.items() if is_kept[each.row].any()}
                for pooling, splits in poolings.items()
            }
            for tap, poolings in self.scores.items()
        }
        return self.model_copy(update={"scores": scores})

    def solved(self, tap: str, folds: Sequence[Fold]) -> list[Solved]:
        """The probes of a main tap, on the folds of the paper's split or of held-out photos."""
        scores, solved = self.scores[tap][main_pooling(self.scores[tap])][folds[0].split], []
        assert np.array_equal(scores.row, np.concatenate([fold.test for fold in folds]))
        for fold, each in zip(folds, scores.solutions, strict=True):
            intercept, points = each.intercept.item(), scores.points[scores.fold == fold.number]
            weights = each.weights and Weights(*each.weights, intercept)
            solved.append(Solved(fold=fold, points=points, intercept=intercept, dual=each.dual, weights=weights))
        return solved

    def units(self, split: str, scores: Scores) -> np.ndarray:
        """What is drawn anew in a repeat of this split, and so what the bootstrap resamples."""
        if split == "random":
            return on_circle(self.angle[scores.row])
        return self.group[scores.row] if split == "photo" else scores.fold

    def errors(self, scores: Scores) -> np.ndarray:
        return np.abs(wrap(scores.predicted - self.angle[scores.row]))
