"""Renders a recipe into the file of raw pixels, which every model then reads."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from orientprobe.angles import wrap
from orientprobe.parallel import ahead
from orientprobe.stimuli.pictures import cover, read_photo
from orientprobe.stimuli.recipe import Photo, Recipe
from orientprobe.stimuli.render import renderer
from orientprobe.store import Writer


def photo_frames(recipe: Recipe, photo: Photo) -> Iterator[np.ndarray]:
    """The unrotated reference, then each frame."""
    size = recipe.size
    assert size
    if recipe.kind == "frames":
        upright = photo.files[int(np.abs(wrap(photo.angles)).argmin())]
        return ahead(lambda file: np.asarray(cover(read_photo(file), size)), [upright, *photo.files])
    render = renderer(recipe, photo)
    return ahead(lambda angle: np.asarray(render(angle)), [0.0, *photo.angles])


def write_frames(recipe: Recipe, path: Path, settings: str = "") -> None:
    assert recipe.size
    layout = {"pixels": ((recipe.size[1], recipe.size[0], 3), np.dtype(np.uint8))}
    attributes = {"source": "pixels", "dtype": "uint8", "settings": settings, "versions": {"pillow": Image.__version__}}
    writer = Writer(path, recipe.labels(), layout, attributes, resume=False)
    same_as = []
    for index, photo in enumerate(recipe.photos):
        frames = photo_frames(recipe, photo)
        writer.add_reference(index, len(recipe.photos), next(frames))
        first_row: dict[bytes, int] = {}
        for frame in frames:
            same_as.append(first_row.setdefault(hashlib.sha256(frame.data).digest(), writer.stored))
            writer.append({"pixels": frame[None]})
    writer.add_same_as(same_as)
    writer.finish()
