"""A few of a set's frames, drawn again from its pictures, so that the report needs no stored frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from orientprobe.report.wording import shortened
from orientprobe.stimuli.frames import Frames
from orientprobe.stimuli.labels import Item
from orientprobe.stimuli.recipe import Recipe

COLLAGE_FRAMES, SIDE, CAPTION_LETTERS = 12, 200, 14


class Sample(NamedTuple):
    picture: np.ndarray
    caption: str


def _small(picture: np.ndarray) -> np.ndarray:
    small = Image.fromarray(picture)
    small.thumbnail((SIDE, SIDE))
    return np.asarray(small)


def _in_a_square(picture: np.ndarray) -> np.ndarray:
    return np.asarray(ImageOps.pad(Image.fromarray(picture), (SIDE, SIDE), color="white"))


def _bare_name(photo: str) -> str:
    return photo.removeprefix("sample:").rpartition("/")[2]


def _caption(item: Item) -> str:
    label = next(iter(item.labels.values()), _bare_name(item.name))
    return shortened(label, CAPTION_LETTERS) if isinstance(label, str) else f"{label:g}"


def some_frames(recipe: Recipe) -> list[Sample]:
    """Steps through the photos and the angles together."""
    count, photos, samples = min(COLLAGE_FRAMES, recipe.frames), len(recipe.photos), []
    chosen = recipe.but(photos=[recipe.photos[index] for index in np.unique(np.arange(count) * photos // count)])
    frames = Frames(chosen)
    rows = np.arange(count) * len(frames) // count
    if photos >= count:
        rows = frames.first_rows + [len(photo.angles) * step // count for step, photo in enumerate(chosen.photos)]
    for row in rows.tolist():
        picture = frames.picture(row) if recipe.has_one_size else _in_a_square(frames.picture(row))
        caption = f"{frames.labels.angle[row]:g}°" if recipe.is_turned else _caption(chosen.items[row])
        samples.append(Sample(_small(picture), caption))
    return samples


def upright(recipe: Recipe, names: Sequence[str], errors: Sequence[float]) -> list[Sample]:
    # The tables put an apostrophe before a name that a spreadsheet would run.
    photos = {f"'{photo.name}": photo for photo in recipe.photos} | {photo.name: photo for photo in recipe.photos}
    return [
        Sample(
            _small(Frames(recipe.but(photos=[photos[name]])).reference(0)),
            f"{shortened(_bare_name(photos[name].name), CAPTION_LETTERS)}\n{error:.0f}°",
        )
        for name, error in zip(names, errors, strict=True)
    ]
