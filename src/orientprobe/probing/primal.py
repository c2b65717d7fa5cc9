"""The probe for more frames than features, in time linear in the frames.

Let each row be z = [1, x, y]. A ridge fit, and its squared error on other rows, depend on the rows only through
Σ z zᵀ. One pass takes that sum for each set of rows that the folds keep together, and any union of those is then a
sum of sums. One eigendecomposition serves every alpha. A second pass predicts.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from orientprobe.core.angles import from_plane, to_plane, wrap
from orientprobe.probing.fitted import Probe, Weights
from orientprobe.probing.ridge import ALPHAS
from orientprobe.probing.splits import INNER_PARTS, Fold
from orientprobe.storage.features import row_blocks

OWN_TARGETS = 4  # the cosine and sine of θ and of 2θ. The shuffles' follow
SHUFFLE_ALPHAS = ALPHAS[::11]  # from end to end, but coarser
MOST_NEIGHBOURS = 1500  # training frames among which the nearest is sought
FULL_VALIDATION = (10_000, 1024)  # beyond these frames or features, alpha is chosen on one part, not on each in turn


class _Fit:
    """Ridge regressions of every target on the standardised features, from the sums over the training rows."""

    def __init__(self, sums: np.ndarray, width: int) -> None:
        self.x, self.y = slice(1, 1 + width), slice(1 + width, None)
        count = sums[0, 0]
        self.mean, self.target_mean = sums[0, self.x] / count, sums[0, self.y] / count
        scatter, cross = self._centred(sums)
        varies = scatter.diagonal() > 1e-5 * sums.diagonal()[self.x]  # beyond float32's rounding
        self.scale = varies / np.sqrt(np.where(varies, scatter.diagonal() / count, 1))
        scatter *= self.scale
        scatter *= self.scale[:, None]
        values, self.vectors = np.linalg.eigh(scatter)
        self.vectors *= self.scale[:, None]  # so that weights apply to the features as they are
        self.values, self.projected = values.clip(0), self.vectors.T @ cross

    def _centred(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Σ (x − mean)(x − mean)ᵀ and Σ (x − mean)(y − mean)ᵀ over any rows, about the training rows' means."""
        total = sums[0, self.x] - sums[0, 0] * self.mean
        scatter = sums[self.x, self.x] - np.outer(sums[0, self.x], self.mean)
        scatter -= np.outer(self.mean, total)
        cross = sums[self.x, self.y] - np.outer(self.mean, sums[0, self.y]) - np.outer(total, self.target_mean)
        return scatter, cross

    def weights(self, targets: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        """[features, k] for k pairs of a target's number and an alpha."""
        return self.vectors @ (self.projected[:, targets] / (self.values[:, None] + alphas))

    def errors(self, held_out: np.ndarray, targets: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        """[k]: the squared errors on other rows, but for a term that is the same for every alpha."""
        (scatter, cross), weights = self._centred(held_out), self.weights(targets, alphas)
        return np.einsum("fk,fk->k", weights, scatter @ weights - 2 * cross[:, targets])


def fit_primal(features: Any, angles: np.ndarray, folds: Sequence[Fold], shuffles: int, seed: int) -> list[Probe]:
    """Raises FloatingPointError for features that are not finite."""
    frames, width = features.shape
    random, labels = np.random.default_rng(seed), to_plane(angles).astype(np.complex64)
    targets = np.stack([labels, labels**2, *(random.permutation(labels) for _ in range(shuffles))], axis=1)
    parts, cell_of = _cells(folds, frames, seed)
    neighbours = [np.sort(random.permutation(fold.train)[:MOST_NEIGHBOURS]) for fold in folds]
    kept = np.unique(np.concatenate(neighbours))
    origin, sums, kept_features = _sums(features, targets.view(np.float32), cell_of, kept)

    readers, fits = [], []
    for part, rows in zip(parts, neighbours, strict=True):
        fit, alphas = _fit(sums, part, width)
        weights = fit.weights(np.arange(len(alphas)), alphas)
        fits.append((alphas, _as_weights(fit, weights, origin)))
        # The nearest row c has the largest x·c − |c|²/2, in standardised features. One product gives all.
        standardised = (kept_features[np.searchsorted(kept, rows)] - fit.mean) * fit.scale
        matrix = np.hstack([weights, standardised.T * fit.scale[:, None]])
        offset = np.r_[fit.target_mean, -0.5 * np.square(standardised).sum(axis=1)] - fit.mean @ matrix
        readers.append((matrix.astype(np.float32), offset.astype(np.float32)))
    del sums

    probes = []
    outputs = _predict(features, origin, folds, readers, 2 * targets.shape[1])
    for fold, rows, (alphas, weights_of_fold), (points, nearest) in zip(folds, neighbours, fits, outputs, strict=True):
        probes.append(
            Probe(
                fold=fold,
                points=points[:, 0].astype(complex),
                doubled=points[:, 1].astype(complex),
                errors=wrap(from_plane(points[:, 0]) - angles[fold.test]),
                alpha_cos=float(alphas[0]),
                alpha_sin=float(alphas[1]),
                intercept=weights_of_fold.intercept,
                shuffled=np.angle(points[:, 2:].T, deg=True),
                most_alike=rows[nearest],
                weights=weights_of_fold,
            )
        )
    return probes


def predict_primal(features: Any, targets: np.ndarray, folds: Sequence[Fold], seed: int) -> list[np.ndarray]:
    """For each fold, any targets [frames, k] as predicted on its test rows, with one alpha for all."""
    (frames, width), columns = features.shape, np.arange(targets.shape[1])
    parts, cell_of = _cells(folds, frames, seed)
    origin, sums, _ = _sums(features, targets, cell_of, np.arange(0))
    readers = []
    for part in parts:
        errors = _held_out_errors(sums, part, width, np.repeat(columns, len(ALPHAS)), np.tile(ALPHAS, len(columns)))
        fit = _Fit(_total(sums, part >= 0), width)
        weights = fit.weights(columns, ALPHAS[errors.reshape(len(columns), -1).sum(axis=0).argmin()])
        readers.append((weights, fit.target_mean - (fit.mean + origin) @ weights))
    predicted = np.empty(targets.shape)
    for rows, block in row_blocks(features):
        for fold, (weights, offset) in zip(folds, readers, strict=True):
            inside = fold.test[(rows.start <= fold.test) & (fold.test < rows.stop)]
            predicted[inside] = block[inside - rows.start] @ weights + offset
    return [predicted[fold.test] for fold in folds]


def _cells(folds: Sequence[Fold], frames: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """[folds, cells]: the inner part of each cell, and -1 outside training. And each row's cell."""
    parts, cell_of = np.full((len(folds), frames), -1, np.int8), np.zeros(frames, int)
    for part, fold in zip(parts, folds, strict=True):
        part[fold.train] = fold.inner_parts(seed)
        _, firsts, cell_of = np.unique(cell_of * (INNER_PARTS + 1) + part + 1, return_index=True, return_inverse=True)
    return parts[:, firsts], cell_of


def _sums(
    features: Any, targets: np.ndarray, cell_of: np.ndarray, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A point near the mean, each cell's Σ z zᵀ about it, and the rows `kept`, likewise shifted."""
    width = features.shape[1]
    side = 1 + width + targets.shape[1]
    sums = np.zeros((cell_of.max() + 1, side, side))
    kept_features = np.empty((len(kept), width), np.float32)
    origin = None
    with np.errstate(over="ignore", invalid="ignore"):
        for rows, block in row_blocks(features):
            origin = block.mean(axis=0, dtype=float).astype(block.dtype) if origin is None else origin
            inside = slice(*np.searchsorted(kept, [rows.start, rows.stop]))
            kept_features[inside] = block[kept[inside] - rows.start] - origin
            for cell in np.unique(cell_of[rows]):
                chosen = np.flatnonzero(cell_of[rows] == cell)
                extended = np.ones((len(chosen), side), np.float32)
                np.subtract(block[chosen], origin, out=extended[:, 1 : 1 + width], casting="same_kind")
                extended[:, 1 + width :] = targets[rows][chosen]
                sums[cell] += extended.T @ extended
    if origin is None or not np.isfinite(sums).all():
        raise FloatingPointError
    return origin, sums, kept_features


def _total(sums: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return np.tensordot(cells.astype(float), sums, axes=1)


def _held_out_errors(
    sums: np.ndarray, part_of_cell: np.ndarray, width: int, targets: np.ndarray, alphas: np.ndarray
) -> np.ndarray:
    """For pairs of a target's number and an alpha, from holding out parts of a fold's training rows."""
    training = _total(sums, part_of_cell >= 0)
    parts = sorted(set(part_of_cell.tolist()) - {-1}, key=lambda part: -sums[part_of_cell == part, 0, 0].sum())
    is_small = training[0, 0] <= FULL_VALIDATION[0] and width <= FULL_VALIDATION[1]
    errors = np.zeros(len(alphas))
    for part in parts if is_small else parts[:1]:
        held_out = _total(sums, part_of_cell == part)
        errors += _Fit(training - held_out, width).errors(held_out, targets, alphas)
    return errors


def _fit(sums: np.ndarray, part_of_cell: np.ndarray, width: int) -> tuple[_Fit, np.ndarray]:
    """The fit on a fold's training rows, and each target's alpha."""
    count = sums.shape[1] - 1 - width
    grids = [ALPHAS if target < OWN_TARGETS else SHUFFLE_ALPHAS for target in range(count)]
    targets = np.repeat(np.arange(count), list(map(len, grids)))
    alphas = np.concatenate(grids)
    errors = _held_out_errors(sums, part_of_cell, width, targets, alphas)
    best = [grid[errors[targets == target].argmin()] for target, grid in enumerate(grids)]
    return _Fit(_total(sums, part_of_cell >= 0), width), np.array(best)


def _as_weights(fit: _Fit, weights: np.ndarray, origin: np.ndarray) -> Weights:
    raw = weights[:, 0] + 1j * weights[:, 1]
    standardised = np.divide(raw, fit.scale, out=np.zeros_like(raw), where=fit.scale > 0)
    return Weights(standardised, fit.scale, fit.mean + origin, complex(*fit.target_mean[:2]))


def _predict(
    features: Any,
    origin: np.ndarray,
    folds: Sequence[Fold],
    readers: Sequence[tuple[np.ndarray, np.ndarray]],
    count: int,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each fold, its test rows' `count` targets as complex pairs, and the place of their nearest neighbour."""
    outputs = [(np.empty((len(fold.test), count), np.float32), np.empty(len(fold.test), int)) for fold in folds]
    for rows, block in row_blocks(features):
        for fold, (matrix, offset), (points, nearest) in zip(folds, readers, outputs, strict=True):
            inside = np.flatnonzero((rows.start <= fold.test) & (fold.test < rows.stop))
            read = (block[fold.test[inside] - rows.start] - origin).astype(np.float32, copy=False) @ matrix
            read += offset
            points[inside], nearest[inside] = read[:, :count], read[:, count:].argmax(axis=1)
    return [(points.view(np.complex64), nearest) for points, nearest in outputs]
