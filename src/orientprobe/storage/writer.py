"""Writing an embeddings file: whole or not at all, and in a way that a killed job can go on from."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t

from orientprobe.core.errors import StudyError
from orientprobe.core.files import fingerprint, partial_path, partials, publish
from orientprobe.storage.embeddings import FORMAT_VERSION, OPEN_OPTIONS, UNREADABLE, Labels, outline_digest
from orientprobe.storage.features import CHUNK_COLUMNS, bfloat16_type, checksums, read_unchecked, transfer
from orientprobe.storage.parts import FRAME, REFERENCE_ROWS, Repeats, open_features, part_name, show_whole

Layout = Mapping[str, tuple[tuple[int, ...], np.dtype]]  # for each tap, a frame's shape and its dtype
CHUNK_ROWS = 32
COPY_BYTES = 2**26


class Writer:
    """Appends frames to a hidden file, which `finish` renames.

    All space is laid out at the start, so appending never changes HDF5's own bookkeeping, and a killed writer
    leaves a sound file. A later writer with equal arguments starts with the frames in it that are still intact.
    """

    def __init__(
        self,
        path: Path,
        labels: Labels,
        layout: Layout,
        attributes: Mapping[str, Any],
        resume: bool = True,
        repeats: Mapping[str, Repeats] | None = None,
    ) -> None:
        """`repeats` is for the taps whose rows are stored in parts."""
        self.path, self.frames, self.stored = path, len(labels.angle), 0
        self.layout, self.repeats = layout, {tap: each for tap, each in (repeats or {}).items() if each.count > 1}
        self.reference_rows = np.cumsum(np.r_[False, labels.photo[1:] != labels.photo[:-1]])
        outline = outline_digest(labels, {tap: shape for tap, (shape, _) in layout.items()})
        key = fingerprint([FORMAT_VERSION, attributes, str(layout), str(self.repeats), outline])
        earlier = max(partials(path, key), key=frames_stored, default=None) if resume else None
        self.partial = partial_path(path, key)
        try:
            self._lay_out(labels, {**attributes, "writer_key": key, "outline": outline})
            self.file = h5py.File(self.partial, "r+", **OPEN_OPTIONS)
        except BaseException:
            self.partial.unlink(missing_ok=True)
            raise
        self._open = cache(lambda name: (self.file[name], self.file[f"checksums/{name}"]))
        self._disk = ThreadPoolExecutor(1)
        self._syncing = self._disk.submit(lambda: None)
        if earlier and frames_stored(earlier):
            self._take_over(earlier)

    def _lay_out(self, labels: Labels, attributes: Mapping[str, Any]) -> None:
        with h5py.File(self.partial, "w", **OPEN_OPTIONS) as file:
            file.attrs["format_version"] = FORMAT_VERSION
            for key, value in attributes.items():
                file.attrs[key] = value if isinstance(value, str | int | float) else json.dumps(value, sort_keys=True)
            write_labels(file, labels)
            file["frames_stored"] = 0
            if self.repeats:
                file.create_dataset(REFERENCE_ROWS, data=self.reference_rows, chunks=(self.frames,), fletcher32=True)
            for tap, (shape, dtype) in self.layout.items():
                if repeats := self.repeats.get(tap):
                    for part in repeats.places(math.prod(shape)):
                        rows = self.frames if part == FRAME else int(self.reference_rows[-1]) + 1
                        _allocate(file, part_name(tap, part), dtype, rows, math.prod(shape) // repeats.count)
                    show_whole(file, tap, repeats)
                else:
                    _allocate(file, f"features/{tap}", dtype, self.frames, math.prod(shape))
                file[f"features/{tap}"].attrs["shape"] = shape

    def _take_over(self, earlier: Path) -> None:
        """Copies, since the job that wrote it may still be running."""
        frame_bytes = sum(math.prod(shape) * dtype.itemsize for shape, dtype in self.layout.values())
        for blocks in _intact_blocks(earlier, list(self.layout), max(1, COPY_BYTES // frame_bytes)):
            self.append(blocks)
        self.commit()

    def append(self, blocks: Mapping[str, np.ndarray]) -> None:
        """Store the next frames: for each tap, an array [frames, ...]."""
        for tap, block in blocks.items():
            rows = block.reshape(len(block), math.prod(self.layout[tap][0]))
            if tap in self.repeats:
                self._write_parts(tap, rows)
            else:
                self._write(f"features/{tap}", self.stored, rows)
        self.stored += len(rows)

    def _write_parts(self, tap: str, rows: np.ndarray) -> None:
        """A photo's reference is that of its first frame. In other batches it can only differ by rounding."""
        numbers = self.reference_rows[self.stored : self.stored + len(rows)]
        starts_photo = np.diff(numbers, prepend=self.reference_rows[self.stored - 1] if self.stored else -1) > 0
        for part, (first, *others) in self.repeats[tap].places(rows.shape[1]).items():
            chosen = rows if part == FRAME else rows[starts_photo]
            if not all(np.array_equal(chosen[:, first], chosen[:, other]) for other in others):
                raise StudyError(f"taps: equal tiles give different features at '{tap}'. Choose another tap.")
            if len(chosen):
                start = self.stored if part == FRAME else int(numbers[starts_photo][0])
                self._write(part_name(tap, part), start, chosen[:, first])

    def _write(self, name: str, start: int, rows: np.ndarray) -> None:
        rows = np.ascontiguousarray(rows)
        for dataset, block in zip(self._open(name), (rows, checksums(rows)), strict=True):
            transfer(dataset.id.write, dataset, (start, 0), block)

    def repeat(self, row: int) -> None:
        """Store an earlier frame of the same photo again, as the next one."""
        for tap in self.layout:
            name = part_name(tap, FRAME) if tap in self.repeats else f"features/{tap}"
            self._write(name, self.stored, read_unchecked(self._open(name)[0], slice(row, row + 1)))
        self.stored += 1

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
    """A partial file's frames, up to the first block that is damaged."""
    try:
        with h5py.File(path, "r", **OPEN_OPTIONS) as file:
            count = int(file["frames_stored"][()])
            features = {tap: open_features(file["features"][tap]) for tap in taps}
            if all(each.is_checked for each in features.values()):
                for start in range(0, count, step):
                    yield {tap: each.read(slice(start, min(start + step, count))) for tap, each in features.items()}
    except (*UNREADABLE, StudyError):
        return


def write_labels(file: h5py.File, labels: Labels) -> None:
    for name in (field.name for field in fields(Labels)):
        column = getattr(labels, name)
        file[name] = column.astype(object).astype(h5py.string_dtype()) if name == "photo" else column


def _allocate(file: h5py.File, name: str, dtype: np.dtype, rows: int, columns: int) -> None:
    """A matrix and its checksums."""
    # Rows are shared out evenly, so that the last chunk is not mostly padding.
    chunk = (math.ceil(rows / math.ceil(rows / CHUNK_ROWS)), min(columns, CHUNK_COLUMNS))
    _create(file, name, bfloat16_type() if dtype == np.uint16 else h5t.py_create(dtype), (rows, columns), chunk)
    _create(file, f"checksums/{name}", h5t.STD_U64LE, (rows, math.ceil(columns / CHUNK_COLUMNS)))


def _create(
    file: h5py.File, name: str, kind: h5t.TypeID, shape: tuple[int, int], chunk: tuple[int, int] | None = None
) -> None:
    options = h5p.create(h5p.DATASET_CREATE)
    if chunk:
        options.set_chunk(chunk)
    options.set_alloc_time(h5d.ALLOC_TIME_EARLY)
    options.set_fill_time(h5d.FILL_TIME_NEVER)
    group, _, last = name.rpartition("/")
    h5d.create(file.require_group(group).id, last.encode(), kind, h5s.create_simple(shape), dcpl=options)
