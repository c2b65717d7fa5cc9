"""The paper's section 4: standardise, fit ridge regressions for the sine and cosine, and take atan2."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from orientprobe.angles import from_plane, on_circle, to_plane, wrap
from orientprobe.config import MAX_FRAMES
from orientprobe.config import Probe as ProbeSettings
from orientprobe.errors import StudyError
from orientprobe.probing.gram import Blocks, Standardiser, block_width, gram_matrices, scan, workers
from orientprobe.probing.ridge import Ridge
from orientprobe.probing.splits import Fold, random_test_rows
from orientprobe.storage.features import as_floats, as_matrix

GRAM_BYTES = 2**29  # folds beyond this wait for another pass
ROUNDING_LIMIT = 0.003  # degrees, as a standard deviation, that float32 may cost a prediction


@dataclass(frozen=True)
class Probe:
    """A fitted probe. Arrays over test rows follow the order of `fold.test`."""

    fold: Fold
    points: np.ndarray  # [test] predicted cos + i sin
    errors: np.ndarray  # [test] predicted − true, within ±180°
    alpha_sin: float
    alpha_cos: float
    dual: np.ndarray  # [train] complex, like `points`
    intercept: complex
    shuffled: np.ndarray  # [shuffles, test] predicted angles after shuffling the training labels
    most_alike: np.ndarray  # [test] the training row with the closest features

    @property
    def predicted(self) -> np.ndarray:
        return from_plane(self.points)

    @property
    def mae(self) -> float:
        return float(np.abs(self.errors).mean())


def fit_probe(features: Any, angles: ArrayLike, test: ArrayLike | None = None) -> Probe:
    """Train on all rows but `test`, and predict those.

    features: any 2-D array or h5py dataset, [frames, features].
    angles: degrees, one a frame.
    test: row numbers or a mask. The default is the paper's split.
    """
    features = as_matrix(features)
    labels = np.asarray(angles, dtype=float)
    if len(features.shape) != 2 or labels.shape != features.shape[:1] or not features.shape[1]:
        raise StudyError(
            f"features is {features.shape} and angles {labels.shape}. Give [frames, features] and [frames]."
        )
    if not np.isfinite(labels).all():
        raise StudyError("angles holds NaN or infinity. Drop those frames.")
    if len(labels) > MAX_FRAMES:
        raise StudyError(f"{len(labels):,} frames is past the limit of {MAX_FRAMES:,}. Use fewer.")
    every = np.arange(len(labels))
    try:
        rows = random_test_rows(labels, ProbeSettings()) if test is None else np.atleast_1d(every[np.asarray(test)])
    except IndexError:
        raise StudyError(f"test must hold one or more row numbers below {len(labels)}, or be a mask.") from None
    train = np.setdiff1d(every, rows)
    if len(np.unique(on_circle(labels[train]))) < 3:
        raise StudyError("Fewer than 3 distinct angles are left to train on. Add frames, or test on fewer.")
    return fit_folds(features, labels, [Fold("given", train, rows, groups=train)])[0]


def fit_folds(
    features: Any, angles: np.ndarray, folds: Sequence[Fold], shuffles: int = 0, seed: int = 0
) -> list[Probe]:
    """One probe a fold. The folds share a pass over the features.

    Large inputs are multiplied in float32. A fold whose predictions that rounding could move is redone in float64.
    """
    frames, columns = features.shape
    precisions = [np.float32, np.float64] if columns > max(4 * frames, 20_000) else [np.float64]
    at_once = max(1, GRAM_BYTES // (8 * frames**2 * workers(frames)))
    probes: dict[int, Probe] = {}
    for precision in precisions:
        waiting = [index for index in range(len(folds)) if index not in probes]
        # Rounding errors average out over the blocks. On real features this is 1.5 times what they come to.
        rounding = 1.5 * np.finfo(np.float32).eps / np.sqrt(columns / block_width(frames)) * (precision is np.float32)
        for start in range(0, len(waiting), at_once):
            batch = waiting[start : start + at_once]
            try:
                grams = gram_matrices(features, [folds[index].train for index in batch], precision)
            except FloatingPointError:
                break
            for index, gram in zip(batch, grams, strict=True):
                if probe := _solve(gram, angles, folds[index], shuffles, seed, rounding):
                    probes[index] = probe
            del grams, gram
    if len(probes) < len(folds):
        raise StudyError("The features hold NaN or infinity. Compute them again, in float32 if need be.")
    return [probes[index] for index in range(len(folds))]


def _solve(gram: np.ndarray, angles: np.ndarray, fold: Fold, shuffles: int, seed: int, rounding: float) -> Probe | None:
    """None if a relative error of `rounding` in the Gram matrix would matter."""
    if not np.isfinite(gram).all():
        return None
    random = np.random.default_rng(seed)
    labels = to_plane(angles[fold.train])
    # Complex [train, k] viewed as real [train, 2k]: the cosine and sine of the labels, then of each shuffle.
    targets = np.stack([labels, *(random.permutation(labels) for _ in range(shuffles))], axis=1).view(float)
    ridge = Ridge(gram, fold.train, fold.test)
    alphas = ridge.choose_alphas(targets, fold.groups)
    dual = ridge.dual(targets, alphas)
    points = (ridge.cross @ dual + targets.mean(axis=0)).view(complex)
    if noise := rounding * np.median(gram.diagonal()[fold.train]):
        drift = np.degrees(noise * ridge.sensitivity(dual[:, :2], alphas[:2].min()))
        if noise * np.sqrt(len(gram)) > 0.02 * ridge.values[0] or (drift > ROUNDING_LIMIT * np.abs(points[:, 0])).any():
            return None
    distances = gram.diagonal()[fold.train] - 2 * gram[np.ix_(fold.test, fold.train)]
    return Probe(
        fold=fold,
        points=points[:, 0],
        errors=wrap(from_plane(points[:, 0]) - angles[fold.test]),
        alpha_cos=float(alphas[0]),
        alpha_sin=float(alphas[1]),
        dual=dual[:, 0] + 1j * dual[:, 1],
        intercept=complex(labels.mean()),
        shuffled=from_plane(points[:, 1:].T),
        most_alike=fold.train[distances.argmin(axis=1)],
    )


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

        def accumulate(blocks: Blocks) -> np.ndarray:
            total = np.zeros((features.shape[0], 2))
            for columns, stored in blocks:
                total += (as_floats(stored) - self.mean[columns]) @ raw[columns]
            return total

        return np.sum(scan(features, accumulate), axis=0).view(complex)[:, 0] + self.intercept


def primal_weights(features: Any, probe: Probe) -> Weights:
    """A second pass, for the analyses that need a weight for each feature."""
    frames, width = features.shape
    train = probe.fold.train
    standardise = Standardiser(frames, [train], np.float64)
    origin = standardise.by_origin[0][0]
    by_row = np.zeros((3, frames))
    by_row[:, train] = probe.dual.real, probe.dual.imag, np.full(len(train), 1 / len(train))
    weights = Weights(np.zeros(width, complex), np.zeros(width), np.zeros(width), probe.intercept)

    def fill(blocks: Blocks) -> None:
        for columns, stored in blocks:
            for _, shifted, scale in standardise(stored):
                cos, sin, offset = by_row @ shifted  # the dual weights sum to zero, so the shift drops out
                weights.standardised[columns] = (cos + 1j * sin) * scale
                weights.scale[columns] = scale
                weights.mean[columns] = as_floats(stored[origin]) + offset

    scan(features, fill)
    return weights
