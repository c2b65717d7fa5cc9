"""A fitted probe as a plain linear map, for frames that were not there when it was fitted."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from orientprobe.core.errors import StudyError
from orientprobe.probing.fitted import Fitted
from orientprobe.probing.solve import NOT_FINITE
from orientprobe.storage.features import read_row, row_blocks


@dataclass(frozen=True)
class Predictor:
    weights: np.ndarray  # [features, columns]
    mean: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def of(cls, fitted: Fitted, features: Any) -> "Predictor":
        """`fitted` was trained on all the rows of `features`."""
        if fitted.weights:
            return cls(fitted.weights.raw, fitted.weights.mean, fitted.intercepts)
        assert fitted.dual is not None
        frames, first = features.shape[0], read_row(features, 0).astype(float)
        total, squares, products = np.zeros_like(first), np.zeros_like(first), np.zeros((len(first), 1))
        for rows, block in row_blocks(features):
            shifted = block - first  # so that a constant column is exactly zero
            total += shifted.sum(axis=0)
            squares += np.square(shifted).sum(axis=0)
            products = products + shifted.T @ fitted.dual[rows]  # the dual weights sum to zero, so the shift drops out
        variance = squares / frames - np.square(total / frames)
        varies = variance > np.square(frames * np.finfo(float).eps * first)
        weights = products * (varies / np.where(varies, variance, 1))[:, None]
        return cls(weights, first + total / frames, fitted.intercepts)

    def columns(self, features: Any) -> np.ndarray:
        """[frames, columns], for each target to decode."""
        found = np.vstack([(block - self.mean) @ self.weights for _, block in row_blocks(features)]) + self.intercepts
        if not np.isfinite(found).all():
            raise StudyError(NOT_FINITE)
        return found
