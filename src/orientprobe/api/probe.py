"""One probe, fitted on any array."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike
from safetensors import SafetensorError
from safetensors.numpy import load, save

from orientprobe.api.inputs import checked_angles, checked_features, checked_labels, checked_rows
from orientprobe.config.study import ProbeSettings
from orientprobe.core.angles import from_plane, on_circle
from orientprobe.core.errors import StudyError
from orientprobe.core.files import write_bytes
from orientprobe.core.progress import waiting
from orientprobe.probing.fitted import Solved, Weights
from orientprobe.probing.probe import fit_folds, primal_weights
from orientprobe.probing.splits import given_fold, in_first_fold, random_test_rows
from orientprobe.storage.embeddings import OPEN_OPTIONS
from orientprobe.storage.features import Features, read_row
from orientprobe.storage.parts import as_matrix

# The weights of a file or a larger array take a second pass, which waits until they are wanted.
EAGER_VALUES = 50_000_000


@dataclass(repr=False, eq=False)
class FittedProbe:
    """Arrays follow the order of `test`, and angles are in degrees."""

    test: np.ndarray  # row numbers
    predicted: np.ndarray
    errors: np.ndarray  # predicted − true, within ±180°
    alpha_cos: float
    alpha_sin: float
    n_train: int
    n_features: int
    _find_weights: Callable[[], Weights] | None = field(default=None)

    @property
    def mae(self) -> float:
        return float(np.abs(self.errors).mean()) if len(self.errors) else np.nan

    @cached_property
    def _weights(self) -> Weights:
        assert self._find_weights
        weights, self._find_weights = self._find_weights(), None  # which lets go of the features
        return weights

    @property
    def weights(self) -> np.ndarray:
        """[features, 2], such that `features @ weights + intercept` is the cosine and the sine."""
        return self._weights.raw.view(float).reshape(-1, 2)

    @property
    def standardised_weights(self) -> np.ndarray:
        """[features, 2], for each standard deviation of a feature. These compare across features."""
        return self._weights.standardised.view(float).reshape(-1, 2).copy()

    @property
    def intercept(self) -> np.ndarray:
        return np.array([self._weights.intercept]).view(float) - self._weights.mean @ self.weights

    def predict(self, features: Any) -> np.ndarray:
        """Angles from 0 to 360, for [frames, features]."""
        features = as_matrix(features)
        if len(features.shape) != 2 or features.shape[1] != self.n_features:
            raise StudyError(f"features is {features.shape}. Give [frames, {self.n_features}], as in training.")
        return from_plane(self._weights.read(features)) if features.shape[0] else np.empty(0)

    def save(self, path: Path | str) -> None:
        """As safetensors, which `load_probe` reads."""
        arrays = {name: np.asarray(getattr(self, name)) for name in _SAVED}
        arrays |= {"standardised": self.standardised_weights, "scale": self._weights.scale, "mean": self._weights.mean}
        write_bytes(Path(path), save(arrays | {"centre": np.array([self._weights.intercept]).view(float)}))

    def __repr__(self) -> str:
        return (
            f"FittedProbe(mae={self.mae:.2f}, n_train={self.n_train}, n_test={len(self.test)}, "
            f"n_features={self.n_features})"
        )


_SAVED = ("test", "predicted", "errors", "alpha_cos", "alpha_sin", "n_train", "n_features")


def load_probe(path: Path | str) -> FittedProbe:
    try:
        arrays = load(Path(path).read_bytes())
        fields: dict[str, Any] = {name: arrays[name] if arrays[name].ndim else arrays[name].item() for name in _SAVED}
        standardised = arrays["standardised"].view(complex)[:, 0]
        weights = Weights(standardised, arrays["scale"], arrays["mean"], complex(*arrays["centre"]))
    except (SafetensorError, KeyError):
        raise StudyError(f"{path} is not a whole probe. Name a file that a probe's save() wrote.") from None
    return FittedProbe(**fields, _find_weights=partial(_known, weights))


def fit_probe(
    features: Any,
    angles: ArrayLike,
    test: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    *,
    unit: str | float | None = None,
) -> FittedProbe:
    """Train on all rows but `test`, and predict those.

    features: any 2-D array or h5py dataset, [frames, features].
    angles: degrees, one a frame.
    test: row numbers or a mask. [] trains on every row. The default is a study's first fold of `groups` or,
        without those, the paper's split.
    groups: a label for each frame, such as its photo. A group's rows are held out together, also to choose alpha.
    unit: 'degrees', 'radians', or the degrees that one step is. Needed where the numbers leave that in doubt.
    """
    labels = checked_angles(angles, unit)
    features = checked_features(features, labels)
    group = None if groups is None else checked_labels(groups, labels, "groups")
    rows = _default_test_rows(labels, group) if test is None else checked_rows(test, len(labels))
    train = np.setdiff1d(np.arange(len(labels)), rows)
    if group is not None and (divided := set(group[train]) & set(group[rows])):
        raise StudyError(
            f"test has some rows of the group '{min(divided)}', and its others would give their angles away. "
            "Test on whole groups, or leave 'groups' out."
        )
    if len(np.unique(on_circle(labels[train]))) < (3 if group is None else 2):
        raise StudyError("Fewer than 3 distinct angles are left to train on. Add frames, or test on fewer.")
    fold = given_fold(labels, train, rows, group)
    with waiting("Fitting the probe"):
        (probe,) = fit_folds(features, labels, [fold])
    is_small_array = isinstance(features, np.ndarray) and features.size <= EAGER_VALUES
    if probe.weights or is_small_array or not len(rows):
        find_weights = partial(_known, primal_weights(features, probe))
    else:
        find_weights = partial(_later_weights, features, _location(features), probe)
    sizes = len(train), features.shape[1]
    return FittedProbe(rows, probe.predicted, probe.errors, probe.alpha_cos, probe.alpha_sin, *sizes, find_weights)


def _default_test_rows(angles: np.ndarray, group: np.ndarray | None) -> np.ndarray:
    if group is None:
        return random_test_rows(angles, ProbeSettings())
    if len(set(group)) < 2:
        raise StudyError("groups: all rows are of one group, so none can be held out. Give several, or leave it out.")
    return np.flatnonzero(in_first_fold(group, ProbeSettings()))


def _known(weights: Weights) -> Weights:
    return weights


def _location(features: Any) -> tuple[Path, str] | None:
    dataset = features.dataset if isinstance(features, Features) else features
    return (Path(dataset.file.filename).resolve(), dataset.name) if isinstance(dataset, h5py.Dataset) else None


def _later_weights(features: Any, location: tuple[Path, str] | None, probe: Solved) -> Weights:
    if location and not getattr(features, "dataset", features).id.valid:  # its file has been closed since
        with h5py.File(location[0], "r", **OPEN_OPTIONS) as file:
            return _later_weights(as_matrix(file[location[1]]), None, probe)
    with waiting("Finding the probe's weights"):
        weights = primal_weights(features, probe)
    if not np.allclose(weights.read(read_row(features, probe.fold.test[0])[None]), probe.points[0], atol=2e-3):
        raise StudyError("The features have changed since this probe was fitted. Fit it again.")
    return weights
