"""Renders a recipe into the file of raw pixels."""

import hashlib
from pathlib import Path

import numpy as np
from PIL import Image

from orientprobe.parallel import ahead
from orientprobe.stimuli.frames import Frames
from orientprobe.stimuli.recipe import Recipe
from orientprobe.storage.writer import Writer


def write_frames(recipe: Recipe, path: Path, settings: str = "") -> None:
    assert recipe.size
    layout = {"pixels": ((recipe.size[1], recipe.size[0], 3), np.dtype(np.uint8))}
    attributes = {"source": "pixels", "dtype": "uint8", "settings": settings, "versions": {"pillow": Image.__version__}}
    frames = Frames(recipe)
    writer = Writer(path, frames.labels, layout, attributes, resume=False)
    first_with: dict[tuple[int, bytes], int] = {}
    same_as = []

    def draw(row: int) -> tuple[np.ndarray, np.ndarray | None]:
        return frames.picture(row), frames.reference(row) if row == frames.first_row(row) else None

    for row, (picture, reference) in enumerate(ahead(draw, range(len(frames)))):
        if reference is not None:
            writer.add_reference(frames.photo_of[row], len(recipe.photos), reference)
        same_as.append(first_with.setdefault((frames.first_row(row), hashlib.sha256(picture.data).digest()), row))
        writer.append({"pixels": picture[None]})
    writer.add_same_as(same_as)
    writer.finish()
