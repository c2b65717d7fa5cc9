"""Reading the HDF5 file that every source of features writes. docs/outputs.md describes the format."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from PIL import Image

from orientprobe.config.taps import ONE_VECTOR_TAP
from orientprobe.core.errors import NewerFormatError, StudyError
from orientprobe.core.files import canonical, damaged
from orientprobe.storage.parts import open_features

FORMAT_VERSION = 3
THUMBNAIL_SIDE = 16
TOKENS = "_tokens"  # what the language model is given. It is stored like a tap, and never probed
# HDF5's locks fail on some cluster file systems, and its chunk cache only adds a copy.
OPEN_OPTIONS = {"locking": False, "rdcc_nbytes": 0}
UNREADABLE = (OSError, KeyError, RuntimeError, ValueError, TypeError)  # what h5py makes of a broken file


@dataclass(frozen=True)
class Labels:
    """One value a frame."""

    angle: np.ndarray
    photo: np.ndarray
    foreground_angle: np.ndarray
    background_angle: np.ndarray


def stored_name(tap: str, pooling: str) -> str:
    return tap if pooling == "flat" else f"{tap}@{pooling}"


def thumbnail(picture: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(picture).resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BOX))


def outline_digest(labels: Labels, shapes: Mapping[str, Sequence[int]]) -> str:
    """Of all that a probe relies on besides the features themselves."""
    digest = hashlib.sha256(canonical([labels.photo.tolist(), shapes]).encode())
    for angles in (labels.angle, labels.foreground_angle, labels.background_angle):
        digest.update(angles.astype("<f8").tobytes())
    return digest.hexdigest()[:20]


def read_attributes(path: Path) -> dict[str, Any]:
    """Quick, and enough to find out a truncated file."""
    try:
        with h5py.File(path, "r", **OPEN_OPTIONS) as file:
            attributes = dict(file.attrs)
        newer = attributes["format_version"] > FORMAT_VERSION
    except UNREADABLE as error:
        raise damaged(path, error) from error
    if newer:
        raise NewerFormatError(path)
    return attributes


class Embeddings:
    """A finished file, open for reading."""

    def __init__(self, path: Path) -> None:
        self.attributes = read_attributes(path)
        try:
            self.file = h5py.File(path, "r", **OPEN_OPTIONS)
            columns = {field.name: self.file[field.name] for field in fields(Labels)}
            columns["photo"] = columns["photo"].asstr()
            self.labels = Labels(**{name: column[:] for name, column in columns.items()})
            self.features = {tap: open_features(dataset) for tap, dataset in self.file["features"].items()}
            self.shapes = {tap: tuple(each.dataset.attrs["shape"].tolist()) for tap, each in self.features.items()}
            sound = self.file["frames_stored"][()] == len(self.labels.angle) and self._outline_is_sound()
        except (*UNREADABLE, AttributeError) as error:
            raise damaged(path, error) from error
        if not sound:
            raise damaged(path, "it lacks some of its frames, or its labels differ from what was written")

    def _outline_is_sound(self) -> bool:
        if self.attributes["format_version"] == 1:
            return True
        checked = all(features.is_checked for features in self.features.values())
        return checked and self.attributes["outline"] == outline_digest(self.labels, self.shapes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    @property
    def taps(self) -> list[str]:
        return list(dict.fromkeys(name.partition("@")[0] for name in self.features if name != TOKENS))

    def poolings(self, tap: str) -> list[str]:
        stored = [name.partition("@")[2] or "flat" for name in self.features if name.partition("@")[0] == tap]
        return sorted({*stored, "mean"} if "flat" in stored else stored)

    def pools_alike(self, tap: str) -> bool:
        """Whether every pooling gives the same features."""
        return any(map(self.attributes.get, ("thumbnails", "made_elsewhere"))) or tap.startswith(ONE_VECTOR_TAP)

    def pooled(self, tap: str, pooling: str) -> Any:
        """[frames, features]. Beside a grid, or where only thumbnails are stored, the pixels are thumbnails."""
        if (name := stored_name(tap, pooling)) in self.features:
            return self.features[name]
        flat, shape = self.features[tap], self.shapes[tap]
        if self.pools_alike(tap):
            return flat
        if pooling == "mean":
            return np.stack([flat[row].reshape(-1, shape[-1]).mean(axis=0, dtype=float) for row in range(len(flat))])
        return np.stack([thumbnail(flat.read(slice(row, row + 1)).reshape(shape)).ravel() for row in range(len(flat))])

    @property
    def same_as(self) -> np.ndarray:
        """In a file of raw pixels: for each frame, the first row of its photo that has the same pixels."""
        try:
            return self.file["same_as"][:]
        except UNREADABLE as error:
            raise damaged(self.file.filename, error) from error


def check_same_twin(first: Embeddings, second: Embeddings) -> None:
    """One seed need not give one twin under another version of torch or transformers."""
    samples = [
        json.loads(each.attributes["twin_sample"]) for each in (first, second) if "twin_sample" in each.attributes
    ]
    if len(samples) == 2 and not np.allclose(samples[0], samples[1], rtol=0.02):
        raise StudyError(
            f"{first.file.filename} and {second.file.filename} come from different untrained twins, which different "
            "versions of torch or transformers drew. Delete the older file, and run again."
        )
