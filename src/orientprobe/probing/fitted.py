"""A fitted probe, whichever solver found it."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from orientprobe.config.limits import MAX_FLAT_FRAMES
from orientprobe.core.angles import from_plane
from orientprobe.probing.columns import Span
from orientprobe.probing.gram import Blocks, scan
from orientprobe.probing.splits import Fold
from orientprobe.storage.features import as_floats, row_blocks
from orientprobe.storage.parts import parts_of


@dataclass(frozen=True)
class Weights:
    """A probe in terms of the features: cos + i sin = intercept + Σ standardised · (x − mean) · scale."""

    standardised: np.ndarray  # [features] complex
    scale: np.ndarray  # [features] 1 / deviation, and 0 where the training rows are constant
    mean: np.ndarray
    intercept: complex

    @property
    def raw(self) -> np.ndarray:
        return self.standardised * self.scale

    def read(self, features: Any) -> np.ndarray:
        """[frames]: the predicted cos + i sin for any features of the same width."""
        raw = self.raw.view(float).reshape(-1, 2)

        def accumulate(places: list[slice], blocks: Blocks) -> np.ndarray:
            total = np.zeros((features.shape[0], 2))
            for columns, stored in blocks:
                for place in places:
                    total += (as_floats(stored) - self.mean[place][columns]) @ raw[place][columns]
            return total

        if features.shape[0] > MAX_FLAT_FRAMES:
            points = np.vstack([(block - self.mean) @ raw for _, block in row_blocks(features)])
        else:
            points = np.zeros((features.shape[0], 2))
            for part in parts_of(features):
                if places := [place for place in part.places if raw[place].any()]:
                    points += np.sum(scan(part.features, partial(accumulate, places)), axis=0)
        return points.view(complex)[:, 0] + self.intercept


@dataclass(frozen=True)
class ColumnWeights:
    raw: np.ndarray  # [features, columns], for the features less their mean
    scale: np.ndarray
    mean: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Fitted:
    """One fold's ridge regressions, of all targets' columns."""

    fold: Fold
    predicted: np.ndarray  # [test, columns]
    alphas: np.ndarray
    intercepts: np.ndarray
    most_alike: np.ndarray  # [test] the training row with the closest features
    dual: np.ndarray | None = None  # [train, columns], from the dual solver
    weights: ColumnWeights | None = None  # from the primal solver

    def labels(self, span: Span) -> np.ndarray:
        return span.target.decode(self.predicted[:, span.decoded])

    def shuffled_labels(self, span: Span) -> np.ndarray:
        """[shuffles, test]: as predicted after shuffling the training labels."""
        if not span.shuffles:
            return np.empty((0, len(self.predicted)))
        return span.target.decode(self.predicted[:, span.shuffled].reshape(len(self.predicted), span.shuffles, -1)).T


@dataclass(frozen=True, kw_only=True)
class Solved:
    """All that the probe's weights follow from. Arrays over test rows follow the order of `fold.test`."""

    fold: Fold
    points: np.ndarray  # [test] predicted cos + i sin
    intercept: complex
    dual: np.ndarray | None = None  # [train] complex, like `points`, from the dual solver
    weights: Weights | None = None  # from the primal solver


@dataclass(frozen=True, kw_only=True)
class Probe(Solved):
    doubled: np.ndarray  # [test] predicted cos 2θ + i sin 2θ
    errors: np.ndarray  # [test] predicted − true, within ±180°
    alpha_sin: float
    alpha_cos: float
    shuffled: np.ndarray  # [shuffles, test] predicted angles after shuffling the training labels
    most_alike: np.ndarray  # [test] the training row with the closest features

    @property
    def predicted(self) -> np.ndarray:
        return from_plane(self.points)

    @property
    def mae(self) -> float:
        return float(np.abs(self.errors).mean())
