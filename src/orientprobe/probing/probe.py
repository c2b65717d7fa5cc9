"""The paper's section 4: standardise, fit ridge regressions for the sine and cosine, and take atan2."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from orientprobe.config.limits import solves_in_primal
from orientprobe.core.angles import from_plane, to_plane, wrap
from orientprobe.core.errors import StudyError
from orientprobe.probing.fitted import Probe, Solved, Weights
from orientprobe.probing.gram import BLOCK_COLUMNS, Blocks, Standardiser, gram_matrices, scan, workers
from orientprobe.probing.primal import fit_primal
from orientprobe.probing.ridge import Ridge
from orientprobe.probing.splits import Fold
from orientprobe.storage.features import as_floats
from orientprobe.storage.parts import varying_parts

NOT_FINITE = "The features hold NaN or infinity. Compute them again, in float32 if need be."
GRAM_BYTES = 2**29  # folds beyond this wait for another pass
ROUNDING_LIMIT = 0.003  # degrees, as a standard deviation, that float32 may cost a prediction


def fit_folds(
    features: Any, angles: np.ndarray, folds: Sequence[Fold], shuffles: int = 0, seed: int = 0
) -> list[Probe]:
    """One probe a fold, from whichever solver is cheaper. The folds share a pass over the features."""
    frames, columns = features.shape
    if not solves_in_primal(frames, columns, all(fold.many_photos for fold in folds)):
        return _fit_dual(features, angles, folds, shuffles, seed)
    # Only folds of photos have their parts in common. Others would each multiply the sums that are kept.
    passes = (list(group) for _, group in groupby(folds, key=lambda fold: fold.parts is not None or id(fold)))
    try:
        return [probe for each in passes for probe in fit_primal(features, angles, each, shuffles, seed)]
    except FloatingPointError:
        raise StudyError(NOT_FINITE) from None


def _fit_dual(features: Any, angles: np.ndarray, folds: Sequence[Fold], shuffles: int, seed: int) -> list[Probe]:
    """Large inputs are multiplied in float32. Where that rounding could move a prediction, a fold is redone."""
    frames, columns = features.shape[0], sum(part.features.shape[1] for part in varying_parts(features))
    precisions = [np.float32, np.float64] if columns > max(4 * frames, 20_000) else [np.float64]
    at_once = max(1, GRAM_BYTES // (8 * frames**2 * workers(frames)))
    probes: dict[int, Probe] = {}
    for precision in precisions:
        waiting = [index for index in range(len(folds)) if index not in probes]
        # Rounding errors average out over the blocks. For SigLIP this is about twice what they come to.
        single_rounding = 1.5 * np.finfo(np.float32).eps / np.sqrt(columns / BLOCK_COLUMNS)
        rounding = single_rounding if precision is np.float32 else 0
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
        raise StudyError(NOT_FINITE)
    return [probes[index] for index in range(len(folds))]


def _solve(gram: np.ndarray, angles: np.ndarray, fold: Fold, shuffles: int, seed: int, rounding: float) -> Probe | None:
    """None if a relative error of `rounding` in the Gram matrix would matter."""
    if not np.isfinite(gram).all():
        return None
    random = np.random.default_rng(seed)
    labels = to_plane(angles[fold.train])
    # Complex [train, k] viewed as real [train, 2k]: the cosine and sine of θ, of 2θ, then of each shuffle.
    targets = np.stack([labels, labels**2, *(random.permutation(labels) for _ in range(shuffles))], axis=1).view(float)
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
        doubled=points[:, 1],
        errors=wrap(from_plane(points[:, 0]) - angles[fold.test]),
        alpha_cos=float(alphas[0]),
        alpha_sin=float(alphas[1]),
        dual=dual[:, 0] + 1j * dual[:, 1],
        intercept=complex(labels.mean()),
        shuffled=from_plane(points[:, 2:].T),
        most_alike=fold.train[distances.argmin(axis=1)],
    )


def primal_weights(features: Any, probe: Solved) -> Weights:
    """A second pass, for the analyses that need a weight for each feature."""
    if probe.weights:
        return probe.weights
    assert probe.dual is not None
    frames, width = features.shape
    train = probe.fold.train
    standardise = Standardiser(frames, [train], np.float64)
    origin = standardise.by_origin[0][0]
    by_row = np.zeros((3, frames))
    by_row[:, train] = probe.dual.real, probe.dual.imag, np.full(len(train), 1 / len(train))
    weights = Weights(np.zeros(width, complex), np.zeros(width), np.zeros(width), probe.intercept)

    def fill(places: list[slice], blocks: Blocks) -> None:
        for columns, stored in blocks:
            for _, shifted, (scale,) in standardise(stored):
                cos, sin, offset = by_row @ shifted  # the dual weights sum to zero, so the shift drops out
                for place in places:
                    weights.standardised[place][columns] = (cos + 1j * sin) * scale
                    weights.scale[place][columns] = scale
                    weights.mean[place][columns] = as_floats(stored[origin]) + offset

    for part in varying_parts(features):
        scan(part.features, partial(fill, part.places))
    return weights
