"""Finds the photos that must be held out together: those of one group, and copies of one picture."""

import base64
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageOps
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from orientprobe.stimuli.recipe import Photo

SIDE, WAVES = 32, 12
# Of two signatures. docs/method.md gives the scores of real copies and of real photos that differ.
ALIKE = 0.85
_BLOCK = 1024
_FREQUENCY = np.hypot(*np.indices((WAVES, WAVES)))
_COSINES = np.cos(np.pi * np.arange(WAVES)[:, None] * (np.arange(SIDE) + 0.5) / SIDE)
_MIRRORED = np.tile((-1.0) ** np.arange(WAVES, dtype=np.float32), WAVES)
Pairs = list[tuple[int, int]]


def signature(picture: Image.Image) -> str:
    """The coarse waves of a picture's central square. Empty for a picture of one shade.

    Finer waves are weighted up, or any two scenes with a sky would be alike.
    """
    grey = ImageOps.fit(picture.reduce(max(1, min(picture.size) // 256)), (SIDE, SIDE), Image.Resampling.LANCZOS)
    if grey.mode == "RGBA":
        grey = Image.alpha_composite(Image.new("RGBA", grey.size, "white"), grey)
    levels = np.asarray(grey.convert("L"), dtype=float)
    if np.ptp(levels) < 4:
        return ""
    waves = _COSINES @ levels @ _COSINES.T * _FREQUENCY**1.5
    return base64.b64encode(np.round(127 * waves / np.abs(waves).max()).astype(np.int8).tobytes()).decode()


def alike_pairs(signatures: Sequence[str]) -> Pairs:
    """Enough pairs of indices to connect all that are alike, or alike when mirrored."""
    vectors = np.frombuffer(b"".join(map(base64.b64decode, signatures)), np.int8).reshape(-1, WAVES**2)
    units = vectors.astype(np.float32)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    numbers = np.arange(len(units))
    for start in range(0, len(units), _BLOCK):
        block = units[start : start + _BLOCK]
        for variant in (block, block * _MIRRORED):
            scores = variant @ units[: start + _BLOCK].T
            np.fill_diagonal(scores[:, start:], 0)
            rows = np.flatnonzero(scores.max(axis=1) > ALIKE)
            row, column = np.nonzero(scores[rows] > ALIKE)
            numbers = connected(len(units), numbers[np.c_[start + rows[row], column]])[numbers]
    return [(index, first) for index, first in enumerate(numbers.tolist()) if index != first]


def connected(count: int, pairs: Pairs | np.ndarray) -> np.ndarray:
    """For each of `count` items, the first that a chain of pairs leads to."""
    first, second = np.array(pairs, int).reshape(-1, 2).T
    _, numbers = connected_components(coo_array((np.ones(len(first), bool), (first, second)), (count, count)), False)
    return np.unique(numbers, return_index=True)[1][numbers]


def components(photos: Sequence[Photo], find_alike: Callable[[Sequence[str]], Pairs] = alike_pairs) -> list[int]:
    """One number a photo, shared by all that have a name, a group or a picture in common, or look alike."""
    pairs: Pairs = []
    first_with: dict[tuple[str, str], int] = {}
    signed: dict[str, int] = {}
    for index, photo in enumerate(photos):
        marks = [("name", photo.name), ("group", photo.group), *(("file", file.digest) for file in photo.files)]
        pairs += [(index, first_with.setdefault(mark, index)) for mark in marks if mark[1]]
        if photo.files and photo.upright.signature:
            pairs.append((index, signed.setdefault(photo.upright.signature, index)))
    owners = list(signed.values())
    pairs += [(owners[first], owners[second]) for first, second in find_alike(list(signed))]
    return connected(len(photos), pairs).tolist()


def grouped(photos: Sequence[Photo], find_alike: Callable[[Sequence[str]], Pairs] = alike_pairs) -> list[Photo]:
    """With each `group` widened to its whole component, and named after its first group or photo."""
    numbers = components(photos, find_alike)
    names: dict[int, str] = {}
    for number, photo in zip(numbers, photos, strict=True):
        label = photo.group or photo.name
        names[number] = min(label, names.get(number, label))
    for number, photo in zip(numbers, photos, strict=True):
        photo.group = names[number]
    return list(photos)
