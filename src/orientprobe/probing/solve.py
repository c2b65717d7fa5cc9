"""Fits all targets' columns on all folds, with whichever solver is cheaper."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from orientprobe.config.limits import solves_in_primal
from orientprobe.core.errors import StudyError
from orientprobe.probing.columns import Columns
from orientprobe.probing.dual import fit_dual
from orientprobe.probing.fitted import Fitted
from orientprobe.probing.primal import fit_primal
from orientprobe.probing.splits import Fold

NOT_FINITE = "The features hold NaN or infinity. Compute them again, in float32 if need be."


def fit_columns(features: Any, columns: Columns, folds: Sequence[Fold], seed: int) -> list[Fitted]:
    """The folds and the targets share a pass over the features."""
    frames, width = features.shape
    try:
        if not solves_in_primal(frames, width, all(fold.many_photos for fold in folds)):
            return fit_dual(features, columns, folds, seed)
        # Only folds of photos have their parts in common. Others would each multiply the sums that are kept.
        passes = (list(group) for _, group in groupby(folds, key=lambda fold: fold.parts is not None or id(fold)))
        return [fitted for each in passes for fitted in fit_primal(features, columns, each, seed)]
    except FloatingPointError:
        raise StudyError(NOT_FINITE) from None
