"""The HDF5 file that every source of features writes. docs/outputs.md describes the format.

bfloat16 has no numpy type, so it travels to and from this module as its bits, in uint16.
"""

import json
import math
import os
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t

from orientprobe.errors import StudyError
from orientprobe.files import damaged, fingerprint, partial_path, partials, publish

FORMAT_VERSION = 1
CHUNK_ROWS, CHUNK_COLUMNS = 32, 4096
# HDF5's locks fail on some cluster file systems, and its chunk cache only adds a copy.
_OPEN_OPTIONS = {"locking": False, "rdcc_nbytes": 0}


@dataclass(frozen=True)
class Labels:
    """One value a frame."""

    angle: np.ndarray
    photo: np.ndarray
    foreground_angle: np.ndarray
    background_angle: np.ndarray


def _bfloat16() -> h5t.TypeFloatID:
    """float32 without its low 16 bits, which any HDF5 reader widens exactly."""
    kind = h5t.IEEE_F32LE.copy()
    kind.set_fields(15, 7, 8, 0, 7)
    kind.set_precision(16)
    kind.set_size(2)
    return kind


def _is_bfloat16(dataset: h5py.Dataset) -> bool:
    kind = dataset.id.get_type()
    return isinstance(kind, h5t.TypeFloatID) and kind.get_size() == 2 and kind.get_ebias() == 127


def _transfer(operation: Any, dataset: h5py.Dataset, corner: tuple[int, int], block: np.ndarray) -> None:
    """Read or write in the file's own type, which skips HDF5's slow conversion."""
    space = dataset.id.get_space()
    space.select_hyperslab(corner, block.shape)
    operation(h5s.create_simple(block.shape), space, block, mtype=dataset.id.get_type())


def read_stored(features: Any, rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
    """A block of any 2-D array or dataset as it is stored. `as_floats` makes numbers of it."""
    if not (isinstance(features, h5py.Dataset) and _is_bfloat16(features)):
        block = np.asarray(features[rows, columns])
        return block.astype(np.float32) if block.dtype == np.uint16 else block  # uint16 means bfloat16
    down, across = range(features.shape[0])[rows], range(features.shape[1])[columns]
    block = np.empty((len(down), len(across)), np.uint16)
    _transfer(features.id.read, features, (down.start, across.start), block)
    return block


def as_floats(block: np.ndarray) -> np.ndarray:
    if block.dtype == np.uint16:
        return np.left_shift(block, 16, dtype=np.uint32).view(np.float32)
    return block.astype(np.promote_types(block.dtype, np.float32), copy=False)


def read_row(features: Any, row: int) -> np.ndarray:
    return as_floats(read_stored(features, slice(row, row + 1)))[0]


class Embeddings:
    """A finished file, open for reading."""

    def __init__(self, path: Path | str) -> None:
        try:
            self.file = h5py.File(path, "r", **_OPEN_OPTIONS)
            if self.file.attrs["format_version"] > FORMAT_VERSION:
                raise StudyError(f"{path} was written by a newer orientprobe. Upgrade to read it.")
            columns = {field.name: self.file[field.name] for field in fields(Labels)}
            columns["photo"] = columns["photo"].asstr()
            self.labels = Labels(**{name: column[:] for name, column in columns.items()})
            self.features: dict[str, h5py.Dataset] = dict(self.file["features"])
            if self.file["frames_stored"][()] != len(self.labels.angle):
                raise damaged(path, "it lacks some of its frames")
        except (OSError, KeyError) as error:
            raise damaged(path, error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    @property
    def attributes(self) -> dict[str, Any]:
        return dict(self.file.attrs)

    def shape(self, tap: str) -> tuple[int, ...]:
        return tuple(self.features[tap].attrs["shape"].tolist())

    def pooled(self, tap: str, pooling: str) -> Any:
        """[frames, features]: as stored for `flat`, and averaged over tokens for `mean`."""
        features, width = self.features[tap], self.shape(tap)[-1]
        if pooling == "flat":
            return features
        rows = (read_row(features, row).reshape(-1, width) for row in range(len(features)))
        return np.stack([tokens.mean(axis=0, dtype=np.float64) for tokens in rows])

    # The rest is in the files of raw pixels, which double as the stimuli.

    def picture(self, row: int) -> np.ndarray:
        return self.features["pixels"][row].reshape(self.shape("pixels"))

    def reference(self, row: int) -> np.ndarray:
        """The unrotated picture of this frame's photo."""
        return self.file["reference"][list(dict.fromkeys(self.labels.photo)).index(self.labels.photo[row])]

    @property
    def same_as(self) -> np.ndarray:
        """For each frame, the first row of its photo that has the same pixels."""
        return self.file["same_as"][:]


class Writer:
    """Appends frames to a hidden file, which `finish` renames.

    All space is laid out at the start, so appending never changes HDF5's own bookkeeping, and a
    killed writer leaves a sound file. A later writer with equal arguments goes on from a copy of it.
    """

    def __init__(
        self,
        path: Path,
        labels: Labels,
        layout: Mapping[str, tuple[tuple[int, ...], np.dtype]],
        attributes: Mapping[str, Any],
        resume: bool = True,
    ) -> None:
        self.path, self.frames = path, len(labels.angle)
        self.key = settings = fingerprint(
            [FORMAT_VERSION, attributes, str(layout), [v.tolist() for v in asdict(labels).values()]]
        )
        earlier = {other: _frames_stored(other) for other in partials(path, settings) if resume}
        self.stored = max(earlier.values(), default=0)
        self.partial = partial_path(path, settings)
        # Under this name a half-made copy is never mistaken for a file to resume from.
        draft = partial_path(path, "draft")
        try:
            if self.stored:
                shutil.copyfile(max(earlier, key=earlier.__getitem__), draft)
            else:
                _lay_out(draft, labels, layout, {**attributes, "writer_key": settings})
            self.file = h5py.File(draft, "r+", **_OPEN_OPTIONS)
            draft.replace(self.partial)
        finally:
            draft.unlink(missing_ok=True)
        self.file["frames_stored"][()] = self.stored
        self.features = dict(self.file["features"])

    def append(self, blocks: Mapping[str, np.ndarray]) -> None:
        """Store the next frames: for each tap, an array [frames, ...]."""
        for tap, block in blocks.items():
            dataset = self.features[tap]
            rows = np.ascontiguousarray(block).reshape(len(block), dataset.shape[1])
            _transfer(dataset.id.write, dataset, (self.stored, 0), rows)
        self.stored += len(rows)

    def repeat(self, row: int) -> None:
        """Store an earlier frame again, as the next one."""
        self.append({tap: read_stored(data, slice(row, row + 1)) for tap, data in self.features.items()})

    def commit(self) -> None:
        """Make the frames so far safe from a kill or a crash: first the data, then their count."""
        self.file.flush()
        os.fsync(self.file.id.get_vfd_handle())
        self.file["frames_stored"][()] = self.stored
        self.file.flush()

    def add_reference(self, photo: int, photos: int, picture: np.ndarray) -> None:
        self.file.require_dataset("reference", (photos, *picture.shape), np.uint8)[photo] = picture

    def add_same_as(self, rows: list[int]) -> None:
        self.file["same_as"] = rows

    def finish(self) -> None:
        assert self.stored == self.frames
        self.commit()
        self.file.close()
        publish(self.partial, self.path)
        with Embeddings(self.path) as final:
            if final.attributes["writer_key"] != self.key:
                raise StudyError("a job with other settings wrote this file at the same time. Run again.")


def _frames_stored(path: Path) -> int:
    try:
        with h5py.File(path, "r", **_OPEN_OPTIONS) as file:
            return int(file["frames_stored"][()])
    except (OSError, KeyError):
        return 0


def _lay_out(path: Path, labels: Labels, layout: Mapping[str, Any], attributes: Mapping[str, Any]) -> None:
    frames = len(labels.angle)
    with h5py.File(path, "w", **_OPEN_OPTIONS) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for key, value in attributes.items():
            file.attrs[key] = value if isinstance(value, str | int | float) else json.dumps(value, sort_keys=True)
        for name, column in asdict(labels).items():
            file[name] = column.astype(object).astype(h5py.string_dtype()) if name == "photo" else column
        file["frames_stored"] = 0
        group = file.create_group("features")
        for tap, (shape, dtype) in layout.items():
            width = math.prod(shape)
            options = h5p.create(h5p.DATASET_CREATE)
            # Rows are shared out evenly, so that the last chunk is not mostly padding.
            options.set_chunk((math.ceil(frames / math.ceil(frames / CHUNK_ROWS)), min(width, CHUNK_COLUMNS)))
            options.set_alloc_time(h5d.ALLOC_TIME_EARLY)
            options.set_fill_time(h5d.FILL_TIME_NEVER)
            kind = _bfloat16() if dtype == np.uint16 else h5t.py_create(dtype)
            h5d.create(group.id, tap.encode(), kind, h5s.create_simple((frames, width)), dcpl=options)
            group[tap].attrs["shape"] = shape
