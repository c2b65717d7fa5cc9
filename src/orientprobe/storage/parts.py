"""Features whose repeated parts are stored once, and shown whole through one of HDF5's virtual datasets.

With two images, every row of a photo starts with the same reference. And a model may cut a small picture into tiles
that are all equal.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import h5py
import numpy as np

from orientprobe.core.files import damaged
from orientprobe.storage.features import CHUNK_COLUMNS, Features

FRAME, REFERENCE = "frame", "reference"
REFERENCE_ROWS = "parts/reference_rows"  # for each frame, its row among the references


@dataclass(frozen=True)
class Repeats:
    """A row holds `copies` of the reference's part, if there are two images, and then as many of the frame's."""

    images: int = 1
    copies: int = 1

    @property
    def count(self) -> int:
        return self.images * self.copies

    def places(self, width: int) -> dict[str, list[slice]]:
        """For each part, the columns of a whole row that hold it."""
        step = width // self.count
        places = [slice(start, start + step) for start in range(0, width, step)]
        reference = {REFERENCE: places[: self.copies]} if self.images == 2 else {}
        return reference | {FRAME: places[-self.copies :]}

    def stored_share(self, frames: int, photos: int) -> float:
        return (frames + (self.images - 1) * photos) / (frames * self.count)


class Part(NamedTuple):
    features: Any  # [frames, its width]
    places: list[slice]
    is_constant: bool = False


def part_name(tap: str, part: str) -> str:
    return f"parts/features/{tap}/{part}"


class References(Features):
    """Stored once a photo, and read once a frame."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.stored, self.numbers = Features(dataset), dataset.file[REFERENCE_ROWS][:]
        self.shape, self.chunks, self.dtype = (len(self.numbers), dataset.shape[1]), dataset.chunks, self.stored.dtype
        if self.numbers[-1] != len(dataset) - 1:  # HDF5's checksum passes zeros
            raise damaged(dataset.file.filename, f"its {REFERENCE_ROWS} differ from what was written")

    def read(self, rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
        numbers = self.numbers[rows]
        first, last = (numbers[0], numbers[-1]) if len(numbers) else (0, -1)
        return self.stored.read(slice(first, last + 1), columns)[numbers - first]


class WholeRows(Features):
    """Reads what the virtual dataset shows, but from the parts, which have the checksums."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        group = dataset.file[f"parts{dataset.name}"]
        frame = Features(group[FRAME])
        self.dataset, self.shape, self.chunks, self.dtype = dataset, dataset.shape, frame.chunks, frame.dtype
        images = 1 + (REFERENCE in group)
        places = Repeats(images, self.shape[1] // (images * frame.shape[1])).places(self.shape[1])
        self.parts, self.is_checked = [Part(frame, places[FRAME])], frame.is_checked
        if images == 2:
            references = References(group[REFERENCE])
            self.parts.insert(0, Part(references, places[REFERENCE], is_constant=len(references.stored) == 1))
            self.is_checked &= references.stored.is_checked

    def read(self, rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
        down, across = range(self.shape[0])[rows], range(self.shape[1])[columns]
        block = np.empty((len(down), len(across)), self.dtype)
        for part in self.parts:
            for place in part.places:
                start, stop = max(place.start, across.start), min(place.stop, across.stop)
                if start < stop:
                    found = _read_any(part.features, rows, start - place.start, stop - place.start)
                    block[:, start - across.start : stop - across.start] = found
        return block


def _read_any(features: Features, rows: slice, start: int, stop: int) -> np.ndarray:
    """Checksums cover whole chunks, and a part need not start where a chunk of the whole row would."""
    first, last = start - start % CHUNK_COLUMNS, stop + -stop % CHUNK_COLUMNS
    return features.read(rows, slice(first, last))[:, start - first : stop - first]


def open_features(dataset: h5py.Dataset) -> Features:
    return WholeRows(dataset) if f"parts{dataset.name}" in dataset.file else Features(dataset)


def as_matrix(features: Any) -> Any:
    """Whatever a user hands over, as something that `read_stored` takes."""
    if isinstance(features, h5py.Dataset) and "writer_key" in features.file.attrs and features.ndim == 2:
        return open_features(features)
    return features if hasattr(features, "chunks") else np.asarray(features)


def parts_of(features: Any) -> list[Part]:
    return features.parts if isinstance(features, WholeRows) else [Part(features, [slice(0, features.shape[1])])]


def varying_parts(features: Any) -> list[Part]:
    return [part for part in parts_of(features) if not part.is_constant]


def show_whole(file: h5py.File, tap: str, repeats: Repeats) -> None:
    """Makes `features/{tap}`. Its sources are in "." so that the file can be renamed and copied."""
    group, numbers = file[f"parts/features/{tap}"], file[REFERENCE_ROWS][:]
    width = group[FRAME].shape[1] * repeats.count
    layout = h5py.VirtualLayout((len(numbers), width), h5py.Datatype(group[FRAME].id.get_type()))
    for name, places in repeats.places(width).items():
        source = h5py.VirtualSource(".", group[name].name, group[name].shape)
        for place in places:
            if name == FRAME:
                layout[:, place] = source
            else:  # a selection cannot hold one row twice
                for row, number in enumerate(numbers):
                    layout[row, place] = source[number]
    file.create_virtual_dataset(f"features/{tap}", layout, np.nan)
