"""Features that were made elsewhere, as .npy or HDF5."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from orientprobe.angles import on_circle
from orientprobe.errors import StudyError
from orientprobe.storage.embeddings import OPEN_OPTIONS, Labels


class Foreign(NamedTuple):
    features: Any  # [frames, ...]
    angle: np.ndarray | None
    photo: np.ndarray | None


@contextmanager
def open_foreign(path: Path, dataset: str = "") -> Iterator[Foreign]:
    if not path.is_file():
        raise StudyError(f"there is no file {path}. Correct the path.")
    if not h5py.is_hdf5(path):
        try:
            features = np.lib.format.open_memmap(path, "r")
        except ValueError:
            raise StudyError(f"{path} is neither HDF5 nor a whole .npy of numbers. Save it with numpy.save.") from None
        yield Foreign(_numbers(features, path), None, None)
        return
    with h5py.File(path, "r", **OPEN_OPTIONS) as file:
        arrays: list[str] = []
        file.visititems(lambda name, each: arrays.append(name) if getattr(each, "ndim", 0) > 1 else None)
        arrays = [name for name in arrays if not name.startswith("checksums/")]
        if (name := dataset.strip("/") or (arrays[0] if len(arrays) == 1 else "")) not in arrays:
            listed = ", ".join(arrays[:10]) or "none"
            raise StudyError(
                f"name one of the arrays in {path} after a colon, as in '{path.name}:x'. It has: {listed}."
            )
        photo = file.get("photo")
        names = None if photo is None else photo.asstr()[:] if photo.dtype.kind in "OS" else photo[:].astype(str)
        yield Foreign(_numbers(file[name], path), file["angle"][:] if "angle" in file else None, names)


def _numbers(features: Any, path: Path) -> Any:
    if features.ndim < 2 or features.dtype.kind not in "fiub" or not features.size:
        raise StudyError(f"{path} holds {features.dtype} of the shape {features.shape}. Give numbers, [frames, ...].")
    return features


def matching_rows(foreign: Foreign, labels: Labels, usual: Sequence[int], path: Path) -> list[int]:
    """For each of a set's frames, its row in the file: by the file's labels if it has any, and otherwise `usual`."""
    count, photos = len(foreign.features), set(labels.photo)
    if foreign.angle is None:
        if count != len(usual):
            raise StudyError(f"{path} has {count:,} rows, and the set {len(usual):,} frames. Give one row a frame.")
        return list(usual)
    if foreign.photo is None and len(photos) > 1:
        raise StudyError(f"{path} has 'angle' but no 'photo', and the set has several photos. Add their names.")
    names = list(photos) * count if foreign.photo is None else foreign.photo.tolist()
    if not len(names) == len(foreign.angle) == count:
        raise StudyError(f"{path} has {count:,} rows of features, and another number of labels. Give one a row.")
    rows: dict[tuple[str, float], deque[int]] = defaultdict(deque)
    for row, frame in enumerate(zip(names, on_circle(foreign.angle).round(3).tolist(), strict=True)):
        rows[frame].append(row)
    found = []
    for photo, angle in zip(labels.photo, on_circle(labels.angle).round(3).tolist(), strict=True):
        if not rows[photo, angle]:
            raise StudyError(f"{path} has no row for {photo} at {angle:g}°. Check its 'photo' and 'angle'.")
        found.append(rows[photo, angle].popleft())
    return found
