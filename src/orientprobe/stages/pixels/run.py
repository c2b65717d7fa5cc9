"""Renders a recipe into the file of raw pixels."""

import hashlib
from pathlib import Path

import numpy as np
from PIL import Image

from orientprobe.core.parallel import ahead
from orientprobe.stimuli.frames import Frames
from orientprobe.stimuli.recipe import Recipe
from orientprobe.storage.embeddings import THUMBNAIL_SIDE, thumbnail
from orientprobe.storage.writer import Writer


def write_frames(recipe: Recipe, path: Path, settings: str = "", small: bool = False) -> None:
    """`small` stores thumbnails, which is all that pooled features are set beside."""
    assert recipe.size
    width, height = (THUMBNAIL_SIDE, THUMBNAIL_SIDE) if small else recipe.size
    layout = {"pixels": ((height, width, 3), np.dtype(np.uint8))}
    attributes: dict[str, object] = {
        "source": "pixels",
        "dtype": "uint8",
        "settings": settings,
        "versions": {"pillow": Image.__version__},
    }
    attributes |= {"thumbnails": 1} if small else {}
    frames = Frames(recipe)
    writer = Writer(path, frames.labels, layout, attributes, resume=False)
    first_with: dict[tuple[int, bytes], int] = {}
    same_as = []

    def draw(row: int) -> tuple[np.ndarray, bytes, np.ndarray | None]:
        picture = frames.picture(row)
        needs_reference = row == frames.first_row(row) and not small
        digest = hashlib.sha256(picture.data).digest()
        return thumbnail(picture) if small else picture, digest, frames.reference(row) if needs_reference else None

    for row, (picture, digest, reference) in enumerate(ahead(draw, range(len(frames)))):
        if reference is not None:
            writer.add_reference(frames.photo_of[row], len(recipe.photos), reference)
        same_as.append(first_with.setdefault((frames.first_row(row), digest), row))
        writer.append({"pixels": picture[None]})
    writer.add_same_as(same_as)
    writer.finish()
