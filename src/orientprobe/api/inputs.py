"""Checks the arrays that a caller hands over."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from orientprobe.config.limits import MAX_FLAT_FRAMES, MAX_POOLED_WIDTH
from orientprobe.core.errors import StudyError
from orientprobe.stimuli.units import DEGREES_IN, doubt_about
from orientprobe.storage.parts import as_matrix

UNIT_FIX = "Pass unit='degrees', unit='radians', or the degrees that one step is, as in unit=60."


def checked_angles(angles: ArrayLike, unit: str | float | None) -> np.ndarray:
    """In degrees. Radians or class numbers that passed for degrees would give a flattering error."""
    try:
        labels = np.asarray(angles, dtype=float)
    except (TypeError, ValueError):
        raise StudyError("angles holds something other than numbers. Give each frame's angle in degrees.") from None
    if not np.isfinite(labels).all():
        raise StudyError("angles holds NaN or infinity. Drop those frames.")
    if unit is None and (doubt := doubt_about(labels)):
        raise StudyError(f"angles: {doubt}. {UNIT_FIX}")
    if unit in (None, "degrees"):
        return labels
    step = DEGREES_IN.get(unit) if isinstance(unit, str) else unit
    if not step or not np.isfinite(step):
        raise StudyError(f"unit is {unit!r}. {UNIT_FIX}")
    return np.round(labels * step, 6)


def checked_rows(test: ArrayLike, count: int) -> np.ndarray:
    """Row numbers, from those or from a mask, whose 0 and 1 may be numbers."""
    given = np.asarray(test)
    if not given.size:
        return np.arange(0)
    fix = f"Give row numbers below {count}, or a mask with True or False for each row."
    if given.dtype.kind not in "biuf" or not given.ndim or given.size != max(given.shape):
        raise StudyError(f"test is no list of rows. {fix}")
    given = given.ravel()
    if len(given) == count and np.isin(given, (0, 1)).all():
        return np.flatnonzero(given)
    if given.dtype.kind in "bf" or given.min() < -count or given.max() >= count:
        raise StudyError(f"test must hold row numbers or be a mask. {fix}")
    rows = given.astype(int) % count
    if len(np.unique(rows)) < len(rows):
        raise StudyError(f"test names a row twice, and so may be folds or a mask of another length. {fix}")
    return rows


def checked_features(features: Any, labels: np.ndarray, name: str = "features") -> Any:
    features = as_matrix(features)
    if len(features.shape) != 2 or labels.shape != features.shape[:1] or not features.shape[1]:
        shapes = f"{name} is {features.shape} and the labels {labels.shape}"
        raise StudyError(f"{shapes}. Give [frames, features] and [frames].")
    if len(labels) > MAX_FLAT_FRAMES and features.shape[1] > MAX_POOLED_WIDTH:
        raise StudyError(
            f"More than {MAX_FLAT_FRAMES:,} frames may have at most {MAX_POOLED_WIDTH:,} features. Average the tokens."
        )
    return features


def checked_labels(labels: ArrayLike, like: np.ndarray, name: str) -> np.ndarray:
    """As text, which is how the workflow sorts photos and groups into folds."""
    given = np.asarray(labels, dtype=object)
    if given.shape != like.shape:
        raise StudyError(f"{name} is {given.shape} and the labels {like.shape}. Give one a frame.")
    texts = np.array([each.decode() if isinstance(each, bytes) else str(each) for each in given], object)
    if any(not isinstance(each, str) and str(each) in ("None", "nan", "<NA>") for each in given):
        raise StudyError(f"{name} has missing values. Fill them in, or drop those frames.")
    return texts
