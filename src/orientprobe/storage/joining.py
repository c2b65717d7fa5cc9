"""Presents the files of a large set's shards as one, through HDF5's virtual datasets. Features are not copied."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

import h5py
import numpy as np

from orientprobe.core.files import atomic
from orientprobe.storage.embeddings import OPEN_OPTIONS, Embeddings, Labels, check_same_twin, outline_digest
from orientprobe.storage.writer import write_labels


def join(parts: Sequence[Embeddings], path: Path, key: str) -> None:
    """The parts lie beside `path`."""
    first = parts[0]
    columns = {
        each.name: np.concatenate([getattr(part.labels, each.name) for part in parts]) for each in fields(Labels)
    }
    labels = Labels(**columns)
    starts = np.cumsum([0, *(len(part.labels.angle) for part in parts)]).tolist()
    for part in parts:
        check_same_twin(first, part)
    with atomic(path) as partial, h5py.File(partial, "w", **OPEN_OPTIONS) as file:
        file.attrs.update(first.attributes | {"settings": key, "outline": outline_digest(labels, first.shapes)})
        write_labels(file, labels)
        file["frames_stored"] = starts[-1]
        for name, features in first.features.items():
            kind = h5py.Datatype(features.dataset.id.get_type())  # numpy has no bfloat16
            layout = h5py.VirtualLayout((starts[-1], features.shape[1]), kind)
            for part, start, stop in zip(parts, starts, starts[1:], strict=False):
                source = Path(part.file.filename).name
                layout[start:stop] = h5py.VirtualSource(source, f"features/{name}", part.features[name].shape)
            # What a reader gets if a shard's file is gone must not pass for features.
            dataset = file.create_virtual_dataset(
                f"features/{name}", layout, np.nan if features.dataset.dtype.kind == "f" else 0
            )
            dataset.attrs["shape"] = first.shapes[name]
            file[f"checksums/features/{name}"] = np.vstack(
                [part.file[f"checksums/features/{name}"][:] for part in parts]
            )
        if "same_as" in first.file:
            same_as = np.concatenate([part.same_as + start for part, start in zip(parts, starts, strict=False)])
            file.create_dataset("same_as", data=same_as, fletcher32=True)
