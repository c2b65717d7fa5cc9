"""An embeddings file as one plain HDF5 file in float32, which any reader gets right."""

from pathlib import Path

import h5py

from orientprobe.core.files import atomic
from orientprobe.storage.embeddings import OPEN_OPTIONS, Embeddings
from orientprobe.storage.features import row_blocks
from orientprobe.storage.writer import write_labels

OWN_ATTRIBUTES = ("format_version", "writer_key", "outline", "settings")


def export(source: Path, target: Path) -> None:
    if target.exists():
        raise FileExistsError(f"{target} exists already. Name a new file")
    with Embeddings(source) as stored, atomic(target) as partial, h5py.File(partial, "w", **OPEN_OPTIONS) as file:
        file.attrs.update({key: value for key, value in stored.attributes.items() if key not in OWN_ATTRIBUTES})
        write_labels(file, stored.labels)
        for name, features in stored.features.items():
            dataset = file.create_dataset(f"features/{name}", features.shape, "float32")
            dataset.attrs["shape"] = stored.shapes[name]
            for rows, block in row_blocks(features):
                dataset[rows] = block
