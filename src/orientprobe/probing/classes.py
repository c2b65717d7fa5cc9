"""A probe that chooses among a few angles: ridge regression on one-hot targets, with one alpha for all."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from orientprobe.config.limits import solves_in_primal
from orientprobe.core.errors import StudyError
from orientprobe.probing.gram import gram_matrices
from orientprobe.probing.primal import predict_primal
from orientprobe.probing.probe import NOT_FINITE
from orientprobe.probing.ridge import ALPHAS, Ridge
from orientprobe.probing.splits import Fold


def held_out_scores(features: Any, classes: np.ndarray, folds: Sequence[Fold], seed: int) -> np.ndarray:
    """[frames, classes], each frame's from the fold that tests it. The largest is the probe's choice."""
    targets = np.eye(classes.max() + 1)[classes]
    scores = np.full_like(targets, np.nan)
    try:
        if solves_in_primal(len(classes), features.shape[1], all(fold.many_photos for fold in folds)):
            found = predict_primal(features, targets, folds, seed)
        else:
            found = [_predict_dual(features, targets, fold) for fold in folds]
    except FloatingPointError:
        raise StudyError(NOT_FINITE) from None
    for fold, each in zip(folds, found, strict=True):
        scores[fold.test] = each
    return scores


def _predict_dual(features: Any, targets: np.ndarray, fold: Fold) -> np.ndarray:
    ridge = Ridge(gram_matrices(features, [fold.train], np.float64)[0], fold.train, fold.test)
    known = targets[fold.train]
    alpha = ALPHAS[ridge.held_out_errors(known, fold.groups).sum(axis=1).argmin()]
    return ridge.cross @ ridge.dual(known, alpha) + known.mean(axis=0)
