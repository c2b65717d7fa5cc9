"""Writing an embeddings file: whole or not at all, and in a way that a killed job can go on from."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t

from orientprobe.core.errors import StudyError
from orientprobe.core.files import fingerprint, partial_path, partials, publish
from orientprobe.storage.embeddings import FORMAT_VERSION, OPEN_OPTIONS, UNREADABLE, Labels, outline_digest
from orientprobe.storage.features import CHUNK_COLUMNS, Features, bfloat16_type, checksums, transfer

Layout = Mapping[str, tuple[tuple[int, ...], np.dtype]]  # for each tap, a frame's shape and its dtype
CHUNK_ROWS = 32
COPY_BYTES = 2**26


class Writer:
    """Appends frames to a hidden file, which `finish` renames.

    All space is laid out at the start, so appending never changes HDF5's own bookkeeping, and a killed writer
    leaves a sound file. A later writer with equal arguments starts with the frames in it that are still intact.
    """

    def __init__(
        self, path: Path, labels: Labels, layout: Layout, attributes: Mapping[str, Any], resume: bool = True
    ) -> None:
        self.path, self.frames, self.stored = path, len(labels.angle), 0
        outline = outline_digest(labels, {tap: shape for tap, (shape, _) in layout.items()})
        key = fingerprint([FORMAT_VERSION, attributes, str(layout), outline])
        earlier = max(partials(path, key), key=frames_stored, default=None) if resume else None
        self.partial = partial_path(path, key)
        try:
            _lay_out(self.partial, labels, layout, {**attributes, "writer_key": key, "outline": outline})
            self.file = h5py.File(self.partial, "r+", **OPEN_OPTIONS)
        except BaseException:
            self.partial.unlink(missing_ok=True)
            raise
        self.features = {tap: Features(self.file["features"][tap]) for tap in layout}
        self.checksums = {tap: self.file["checksums/features"][tap] for tap in layout}
        self._disk = ThreadPoolExecutor(1)
        self._syncing = self._disk.submit(lambda: None)
        if earlier and frames_stored(earlier):
            self._take_over(earlier)

    def _take_over(self, earlier: Path) -> None:
        """Copies, since the job that wrote it may still be running."""
        frame_bytes = sum(each.shape[1] * each.dtype.itemsize for each in self.features.values())
        step = max(1, COPY_BYTES // frame_bytes)
        for blocks in _intact_blocks(earlier, list(self.features), step):
            self.append(blocks)
        self.commit()

    def append(self, blocks: Mapping[str, np.ndarray]) -> None:
        """Store the next frames: for each tap, an array [frames, ...]."""
        for tap, block in blocks.items():
            dataset = self.features[tap].dataset
            rows = np.ascontiguousarray(block).reshape(len(block), dataset.shape[1])
            transfer(dataset.id.write, dataset, (self.stored, 0), rows)
            transfer(self.checksums[tap].id.write, self.checksums[tap], (self.stored, 0), checksums(rows))
        self.stored += len(rows)

    def repeat(self, row: int) -> None:
        """Store an earlier frame again, as the next one."""
        self.append({tap: features.unchecked(slice(row, row + 1)) for tap, features in self.features.items()})

    def commit(self) -> None:
        """Make the frames so far safe from a kill. Those that a crash keeps from the disk fail their checksums."""
        self.file["frames_stored"][()] = self.stored
        self.file.flush()
        if self._syncing.done():  # the disk works meanwhile, so that little is left for `finish` to wait for
            self._syncing.result()
            self._syncing = self._disk.submit(os.fsync, self.file.id.get_vfd_handle())

    def add_reference(self, photo: int, photos: int, picture: np.ndarray) -> None:
        self.file.require_dataset("reference", (photos, *picture.shape), np.uint8)[photo] = picture

    def add_same_as(self, rows: list[int]) -> None:
        self.file.create_dataset("same_as", data=rows, fletcher32=True)

    def finish(self) -> None:
        assert self.stored == self.frames
        self.commit()
        self._syncing.result()
        self._disk.shutdown()
        os.fsync(self.file.id.get_vfd_handle())
        self.file.close()
        publish(self.partial, self.path)


def frames_stored(path: Path) -> int:
    try:
        with h5py.File(path, "r", **OPEN_OPTIONS) as file:
            return int(file["frames_stored"][()])
    except UNREADABLE:
        return 0


def _intact_blocks(path: Path, taps: list[str], step: int) -> Iterator[dict[str, np.ndarray]]:
    """A partial file's frames, up to the first that is damaged."""
    try:
        with h5py.File(path, "r", **OPEN_OPTIONS) as file:
            count = int(file["frames_stored"][()])
            features = {tap: Features(file["features"][tap]) for tap in taps}
            for start in range(0, count, step):
                rows = slice(start, min(start + step, count))
                blocks = {tap: each.unchecked(rows) for tap, each in features.items()}
                sums = {tap: file["checksums/features"][tap][rows] for tap in taps}
                sound = [(checksums(blocks[tap]) == sums[tap]).all(axis=1) for tap in taps]
                intact = int(np.cumprod(np.all(sound, axis=0)).sum())
                if intact:
                    yield {tap: block[:intact] for tap, block in blocks.items()}
                if start + intact < rows.stop:
                    return
    except (*UNREADABLE, StudyError):
        return


def write_labels(file: h5py.File, labels: Labels) -> None:
    for name in (field.name for field in fields(Labels)):
        column = getattr(labels, name)
        file[name] = column.astype(object).astype(h5py.string_dtype()) if name == "photo" else column


def _lay_out(path: Path, labels: Labels, layout: Layout, attributes: Mapping[str, Any]) -> None:
    frames = len(labels.angle)
    with h5py.File(path, "w", **OPEN_OPTIONS) as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for key, value in attributes.items():
            file.attrs[key] = value if isinstance(value, str | int | float) else json.dumps(value, sort_keys=True)
        write_labels(file, labels)
        file["frames_stored"] = 0
        group, sums = file.create_group("features"), file.create_group("checksums/features")
        for tap, (shape, dtype) in layout.items():
            width = math.prod(shape)
            # Rows are shared out evenly, so that the last chunk is not mostly padding.
            chunk = (math.ceil(frames / math.ceil(frames / CHUNK_ROWS)), min(width, CHUNK_COLUMNS))
            _allocate(group, tap, bfloat16_type() if dtype == np.uint16 else h5t.py_create(dtype), frames, width, chunk)
            _allocate(sums, tap, h5t.STD_U64LE, frames, math.ceil(width / CHUNK_COLUMNS))
            group[tap].attrs["shape"] = shape


def _allocate(
    group: h5py.Group, name: str, kind: h5t.TypeID, rows: int, columns: int, chunk: tuple[int, int] | None = None
) -> None:
    options = h5p.create(h5p.DATASET_CREATE)
    if chunk:
        options.set_chunk(chunk)
    options.set_alloc_time(h5d.ALLOC_TIME_EARLY)
    options.set_fill_time(h5d.FILL_TIME_NEVER)
    h5d.create(group.id, name.encode(), kind, h5s.create_simple((rows, columns)), dcpl=options)
