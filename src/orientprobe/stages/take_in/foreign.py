"""Features that were made elsewhere, as .npy or HDF5."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from orientprobe.core.errors import StudyError
from orientprobe.storage.embeddings import OPEN_OPTIONS

LABEL_NAMES = {"angle": "angles?", "photo": "photos?", "file": "(file|file_?name|path)s?"}


class RowLabels(NamedTuple):
    """What each row of the features shows, as far as that is given."""

    angle: list[float] | None = None
    photo: list[str] | None = None
    file: list[str] | None = None


class Foreign(NamedTuple):
    features: Any  # [frames, ...]
    labels: RowLabels


@contextmanager
def open_foreign(path: Path, dataset: str = "") -> Iterator[Foreign]:
    if not path.is_file():
        raise StudyError(f"there is no file {path}. Correct the path.")
    if not h5py.is_hdf5(path):
        try:
            features = np.lib.format.open_memmap(path, "r")
        except ValueError:
            raise StudyError(f"{path} is neither HDF5 nor a whole .npy of numbers. Save it with numpy.save.") from None
        yield Foreign(_numbers(features, path), RowLabels())
        return
    with h5py.File(path, "r", **OPEN_OPTIONS) as file:
        arrays: list[str] = []
        file.visititems(lambda name, each: arrays.append(name) if getattr(each, "ndim", 0) > 1 else None)
        arrays = [name for name in arrays if not name.startswith("checksums/") and not _label_in(name)]
        if (name := dataset.strip("/") or (arrays[0] if len(arrays) == 1 else "")) not in arrays:
            listed = ", ".join(arrays[:10]) or "none"
            raise StudyError(
                f"name one of the arrays in {path} after a colon, as in '{path.name}:x'. It has: {listed}."
            )
        yield Foreign(_numbers(file[name], path), _labels_beside(file[name], path))


def _label_in(dataset: str) -> str | None:
    name = dataset.rpartition("/")[2].lower()
    return next((label for label, pattern in LABEL_NAMES.items() if re.fullmatch(pattern, name)), None)


def _labels_beside(features: h5py.Dataset, path: Path) -> RowLabels:
    """In the features' own group or, if that has none, at the top of the file."""
    found: dict[str, Any] = {}
    for group in (features.parent, features.file):
        for name, dataset in group.items():
            if not (isinstance(dataset, h5py.Dataset) and (label := _label_in(name))):
                continue
            if label in found:
                raise StudyError(f"{path} has '{name}' and another dataset for the {label}. Remove one.")
            found[label] = _column(dataset, label, path)
        if found:
            break
    return RowLabels(**found)


def _column(dataset: h5py.Dataset, label: str, path: Path) -> list[Any]:
    is_text = h5py.check_string_dtype(dataset.dtype)
    try:
        values = np.ravel(dataset.asstr("utf-8")[()] if is_text else dataset[()])
        return values.astype(float if label == "angle" else str).tolist()
    except (TypeError, ValueError):
        raise StudyError(
            f"{path}: '{dataset.name}' cannot be read. Give numbers for angles, UTF-8 for names."
        ) from None


def _numbers(features: Any, path: Path) -> Any:
    if features.ndim < 2 or features.dtype.kind not in "fiub" or not features.size:
        raise StudyError(f"{path} holds {features.dtype} of the shape {features.shape}. Give numbers, [frames, ...].")
    return features
