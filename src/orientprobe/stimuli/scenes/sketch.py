"""The little that is kept of a picture to tell its scene by: a thumbnail, and patches around its keypoints."""

import math
from typing import NamedTuple, Self

import cv2
import numpy as np
from PIL import Image

cv2.setNumThreads(0)  # Pictures are worked on side by side, and its own threads would add a third to the time.

SIDE = 80  # of a square thumbnail. Others have its area
KEYPOINTS = 100
WAVES = 32
UNIT = 127**2  # the product of a patch's waves with themselves
WHOLE = 4  # the first patches are the whole picture, at each quarter turn
_GRID = 12
_REACH = 3.5  # a patch's radius, in sizes of its keypoint
_STEPS = (np.arange(_GRID) + 0.5) / _GRID
_OFFSETS = ((2 * _STEPS - 1) + 1j * (2 * _STEPS - 1)[:, None]).ravel().astype(np.complex64)
_DOWN, _ACROSS = np.array(sorted(np.ndindex(8, 8), key=lambda wave: math.hypot(*wave))[1 : WAVES + 1]).T
MIRRORED = ((-1) ** _DOWN).astype(np.int8)  # how turning a patch over changes its waves
# `arm` leads from a patch's centre to its edge. Both are x + iy, so that a product turns and scales.
PATCH = np.dtype([("centre", np.complex64), ("arm", np.complex64), ("waves", np.int8, WAVES)])


def _cosines() -> np.ndarray:
    """Blind to brightness. Finer waves are weighted up, or any two edges would be alike."""
    down, across = (np.cos(np.pi * _STEPS[:, None] * waves) for waves in (_DOWN, _ACROSS))
    weight = np.exp(-0.7 * np.abs(_OFFSETS[:, None]) ** 2)
    cosines = (down[:, None] * across).reshape(-1, WAVES) * np.hypot(_DOWN, _ACROSS) ** 1.2 * weight
    return (cosines - weight * cosines.sum(axis=0) / weight.sum()).astype(np.float32)


_COSINES = _cosines()


class Sketch(NamedTuple):
    thumbnail: np.ndarray
    patches: np.ndarray

    def packed(self) -> bytes:
        return bytes(self.thumbnail.shape) + self.thumbnail.tobytes() + self.patches.tobytes()

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        height, width = packed[:2]
        thumbnail = np.ndarray((height, width), np.uint8, packed, 2)
        return cls(thumbnail, np.frombuffer(packed, PATCH, offset=2 + thumbnail.size))


def sketch_of(picture: Image.Image) -> Sketch:
    """A picture of one shade has no patches."""
    thumbnail = _thumbnail(picture)
    if np.ptp(thumbnail) < 4:
        return Sketch(thumbnail, np.empty(0, PATCH))
    height, width = thumbnail.shape
    # Lenient, since a thumbnail has few keypoints. SIFT's own descriptors would more than double the time.
    detector = cv2.SIFT.create(contrastThreshold=0.005, edgeThreshold=30, sigma=1.2, enable_precise_upscale=True)
    strongest = sorted(detector.detect(thumbnail), key=lambda point: -point.response * point.size)[:KEYPOINTS]
    whole = [((width - 1) / 2, (height - 1) / 2, min(width, height) / 2, 90 * turn) for turn in range(WHOLE)]
    x, y, radius, angle = np.array(whole + [(*each.pt, _REACH * each.size, each.angle) for each in strongest]).T
    patches = np.empty(len(x), PATCH)
    patches["centre"], patches["arm"] = x + 1j * y, radius * np.exp(1j * np.radians(angle))
    places = patches["centre"][:, None] + patches["arm"][:, None] * _OFFSETS
    smooth = cv2.GaussianBlur(thumbnail.astype(np.float32), (3, 3), 0.6)
    levels = cv2.remap(smooth, places[..., None].view(np.float32), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    waves = (levels[:, None] @ _COSINES)[:, 0]  # row by row, or BLAS starts threads that cost more than all else here
    patches["waves"] = np.rint(127 * waves / (np.linalg.norm(waves, axis=1, keepdims=True) + 0.1))
    return Sketch(thumbnail, patches)


def _thumbnail(picture: Image.Image) -> np.ndarray:
    if picture.mode == "RGBA":
        picture = picture.reduce(max(1, min(picture.size) // 512))
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    grey = _trimmed(np.asarray(picture.convert("L").reduce(max(1, min(picture.size) // (3 * SIDE // 2)))))
    scale = min(1, SIDE / math.sqrt(grey.size), 255 / max(grey.shape))
    return cv2.resize(grey, [max(1, round(scale * side)) for side in grey.shape[::-1]], interpolation=cv2.INTER_AREA)


def _trimmed(grey: np.ndarray) -> np.ndarray:
    """Without a plain border or backdrop, which different photos can share."""
    plain = 0.03 * np.ptp(grey)
    for _ in range(2):
        rows = np.flatnonzero(np.ptp(grey, axis=1) > plain)
        grey = (grey[rows[0] : rows[-1] + 1] if len(rows) >= 16 else grey).T
    return grey
