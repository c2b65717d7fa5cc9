"""The paper's section 4: standardise, fit ridge regressions for the sine and cosine, and take atan2."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from orientprobe.core.angles import from_plane
from orientprobe.probing.columns import Columns, Span
from orientprobe.probing.fitted import Fitted, Probe, Solved, Weights
from orientprobe.probing.gram import Blocks, Standardiser, scan
from orientprobe.probing.solve import fit_columns
from orientprobe.probing.splits import Fold
from orientprobe.probing.targets import Angle
from orientprobe.storage.features import as_floats
from orientprobe.storage.parts import varying_parts


def fit_folds(
    features: Any, angles: np.ndarray, folds: Sequence[Fold], shuffles: int = 0, seed: int = 0
) -> list[Probe]:
    """One probe a fold."""
    columns = Columns([Angle(angles)], shuffles)
    return [angle_probe(each, columns.spans[0]) for each in fit_columns(features, columns, folds, seed)]


def angle_probe(fitted: Fitted, span: Span) -> Probe:
    def on_plane(values: np.ndarray, harmonic: int = 1) -> np.ndarray:
        cos, sin = np.moveaxis(values[..., span.own][..., 2 * harmonic - 2 : 2 * harmonic], -1, 0).astype(float)
        return cos + 1j * sin

    points, intercept, weights = on_plane(fitted.predicted), complex(on_plane(fitted.intercepts)), None
    if primal := fitted.weights:
        raw = on_plane(primal.raw)
        standardised = np.divide(raw, primal.scale, out=np.zeros_like(raw), where=primal.scale > 0)
        weights = Weights(standardised, primal.scale, primal.mean, intercept)
    alpha_cos, alpha_sin = fitted.alphas[span.own][:2].tolist()
    return Probe(
        fold=fitted.fold,
        points=points,
        doubled=on_plane(fitted.predicted, harmonic=2),
        errors=span.target.errors(from_plane(points), fitted.fold.test),
        alpha_cos=alpha_cos,
        alpha_sin=alpha_sin,
        dual=None if fitted.dual is None else on_plane(fitted.dual),
        weights=weights,
        intercept=intercept,
        shuffled=fitted.shuffled_labels(span),
        most_alike=fitted.most_alike,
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
