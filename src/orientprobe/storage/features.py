"""Reading a matrix of features in blocks, each checked against its checksums.

bfloat16 has no numpy type, so it travels to and from this package as its bits, in uint16.
"""

from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np
from h5py import h5s, h5t

from orientprobe.core.files import damaged

CHUNK_COLUMNS = 4096
BLOCK_VALUES = 2**25


def bfloat16_type() -> h5t.TypeFloatID:
    """float32 without its low 16 bits, which h5py widens exactly."""
    kind = h5t.IEEE_F32LE.copy()
    kind.set_fields(15, 7, 8, 0, 7)
    kind.set_precision(16)
    kind.set_size(2)
    return kind


def _stored_dtype(dataset: h5py.Dataset) -> np.dtype:
    kind = dataset.id.get_type()
    is_bfloat16 = isinstance(kind, h5t.TypeFloatID) and kind.get_size() == 2 and kind.get_ebias() == 127
    return np.dtype(np.uint16) if is_bfloat16 else dataset.dtype


def transfer(operation: Any, dataset: h5py.Dataset, corner: tuple[int, int], block: np.ndarray) -> None:
    """Read or write in the file's own type, which skips HDF5's slow conversion."""
    space = dataset.id.get_space()
    space.select_hyperslab(corner, block.shape)
    operation(h5s.create_simple(block.shape), space, block, mtype=dataset.id.get_type())


def read_unchecked(dataset: h5py.Dataset, rows: slice, columns: slice = slice(None)) -> np.ndarray:
    down, across = range(dataset.shape[0])[rows], range(dataset.shape[1])[columns]
    block = np.empty((len(down), len(across)), _stored_dtype(dataset))
    try:
        transfer(dataset.id.read, dataset, (down.start, across.start), block)
    except OSError as error:
        raise damaged(dataset.file.filename, error) from error
    return block


def checksums(block: np.ndarray) -> np.ndarray:
    """[rows, chunks]: one more than the sum of the 64-bit words in each row's part of each chunk of columns.

    A sum runs at the speed of memory. HDF5's own checksum is slower than the probe, and rules out appending.
    """
    whole = block.shape[1] // CHUNK_COLUMNS * CHUNK_COLUMNS
    words = block[:, :whole].view(np.uint64).reshape(len(block), -1, CHUNK_COLUMNS * block.itemsize // 8)
    sums = [words.sum(axis=2)]
    if whole < block.shape[1]:
        rest = block[:, whole:].view(np.uint8)
        if rest.shape[1] % 8:
            rest = np.pad(rest, ((0, 0), (0, -rest.shape[1] % 8)))
        sums.append(rest.view(np.uint64).sum(axis=1, keepdims=True))
    return np.hstack(sums) + np.uint64(1)


class Features:
    """[frames, features] in a file of ours. Indexing gives floats, as h5py would."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset, self.shape, self.chunks = dataset, dataset.shape, dataset.chunks
        self.dtype, self.filename = _stored_dtype(dataset), dataset.file.filename
        sums = dataset.file.get(f"checksums{dataset.name}")  # format 1 has none
        self.checksums = None if sums is None else sums[:]
        self.is_checked = sums is not None

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: int | slice) -> np.ndarray:
        return as_floats(self.read(rows)) if isinstance(rows, slice) else read_row(self, rows)

    def read(self, rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
        """`columns` must start and end where chunks do."""
        block, first_chunk = read_unchecked(self.dataset, rows, columns), (columns.start or 0) // CHUNK_COLUMNS
        if self.checksums is not None:
            found = checksums(block)
            if not np.array_equal(found, self.checksums[rows, first_chunk : first_chunk + found.shape[1]]):
                raise damaged(self.filename, f"some of its {self.dataset.name[1:]} differ from what was written")
        return block


def read_stored(features: Any, rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
    """A block of any 2-D array or dataset as it is stored. `as_floats` makes numbers of it."""
    if isinstance(features, Features):
        return features.read(rows, columns)
    block = np.asarray(features[rows, columns])
    return block.astype(np.float32) if block.dtype == np.uint16 else block  # uint16 means bfloat16


def as_floats(block: np.ndarray) -> np.ndarray:
    if block.dtype == np.uint16:
        return np.left_shift(block, 16, dtype=np.uint32).view(np.float32)
    return block.astype(np.promote_types(block.dtype, np.float32), copy=False)


def row_blocks(features: Any) -> Iterator[tuple[slice, np.ndarray]]:
    """All the rows as floats, in order, a block at a time. A block may be a view of `features`."""
    frames, width = features.shape
    step = max(1, min(BLOCK_VALUES // width, 16_384))
    for rows in (slice(start, min(start + step, frames)) for start in range(0, frames, step)):
        yield rows, as_floats(read_stored(features, rows))


def take_rows(features: Any, chosen: np.ndarray) -> np.ndarray:
    """`features[chosen]` for sorted rows, which HDF5 itself is slow at."""
    taken = []
    for rows, block in row_blocks(features):
        inside = chosen[(rows.start <= chosen) & (chosen < rows.stop)]
        taken.append(block[inside - rows.start])
    return np.vstack(taken)


def read_row(features: Any, row: int) -> np.ndarray:
    return as_floats(read_stored(features, slice(row, row + 1)))[0]
