"""Checks the arrays that a caller hands over."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from orientprobe.config import MAX_FLAT_FRAMES, MAX_POOLED_WIDTH
from orientprobe.errors import StudyError
from orientprobe.stimuli.units import DEGREES_IN, may_be_radians
from orientprobe.storage.features import as_matrix


def checked_angles(angles: ArrayLike, unit: str | None) -> np.ndarray:
    """In degrees. Radians that passed for degrees would give a flattering error."""
    labels = np.asarray(angles, dtype=float)
    if not np.isfinite(labels).all():
        raise StudyError("angles holds NaN or infinity. Drop those frames.")
    if unit not in (None, *DEGREES_IN):
        raise StudyError(f"unit is {unit!r}. Give 'degrees' or 'radians'.")
    if unit is None and (labels % 1).any() and may_be_radians(labels):
        raise StudyError(
            f"angles run from {labels.min():g} to {labels.max():g}, and so may be radians. "
            "Pass unit='radians' or unit='degrees'."
        )
    return np.round(np.degrees(labels), 6) if unit == "radians" else labels


def checked_features(features: Any, angles: np.ndarray, name: str = "features") -> Any:
    features = as_matrix(features)
    if len(features.shape) != 2 or angles.shape != features.shape[:1] or not features.shape[1]:
        raise StudyError(f"{name} is {features.shape} and angles {angles.shape}. Give [frames, features] and [frames].")
    if len(angles) > MAX_FLAT_FRAMES and features.shape[1] > MAX_POOLED_WIDTH:
        raise StudyError(
            f"More than {MAX_FLAT_FRAMES:,} frames may have at most {MAX_POOLED_WIDTH:,} features. Average the tokens."
        )
    return features


def checked_labels(labels: ArrayLike, angles: np.ndarray, name: str) -> np.ndarray:
    """As text, which is how the workflow sorts photos and groups into folds."""
    given = np.asarray(labels, dtype=object)
    if given.shape != angles.shape:
        raise StudyError(f"{name} is {given.shape} and angles {angles.shape}. Give one a frame.")
    texts = np.array([each.decode() if isinstance(each, bytes) else str(each) for each in given], object)
    if any(not isinstance(each, str) and str(each) in ("None", "nan", "<NA>") for each in given):
        raise StudyError(f"{name} has missing values. Fill them in, or drop those frames.")
    return texts
