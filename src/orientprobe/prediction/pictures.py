"""New pictures, framed as a set's own were."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from orientprobe.config.sets import Mirrored, PictureSet
from orientprobe.core.errors import StudyError
from orientprobe.core.files import FileMemo
from orientprobe.stimuli.collection import locate
from orientprobe.stimuli.composed.layouts import LONE_EXTENTS
from orientprobe.stimuli.inventory import Inventory
from orientprobe.stimuli.items.recipe import MOST_STRETCHED, as_they_are
from orientprobe.stimuli.pictures import pictures_in
from orientprobe.stimuli.recipe import Photo, Picture, Piece, Recipe

SMALLEST_SIDE = 23  # which leaves a crop of 16 px at any angle


class NewPicture(NamedTuple):
    name: str  # as it was given
    file: Picture
    is_transparent: bool


def read_pictures(given: Sequence[str | Path], memo: FileMemo, left_out: list[Path]) -> list[NewPicture]:
    """Files, and the pictures in folders. All are decoded now, so that a bad one is refused before a model loads."""
    files = []
    for entry in map(str, given):
        path = locate(entry, [Path()])
        below = pictures_in(path, left_out) if path.is_dir() else []
        files += [(each, str(entry / each.relative_to(path))) for each in below] or [(path, entry)]
    if not files:
        raise StudyError("There are no pictures to read. Name files or folders.")
    inventory = Inventory(memo)
    pictures = inventory.pictures(files)
    inventory.problems += [f"There is no file {name}. Correct the path." for name in inventory.missing]
    inventory.refuse_problems()
    return [
        NewPicture(name, picture, inventory.facts[picture.path].transparent)
        for (_, name), picture in zip(files, pictures, strict=True)
    ]


def framed_like(recipe: Recipe, settings: PictureSet, pictures: Sequence[NewPicture]) -> Recipe:
    """One frame a picture, in a photo that is named by its place among them."""
    _refuse_unfit(pictures, recipe.crop or SMALLEST_SIDE)
    photos = [Photo(name=str(place), angles=[0], files=[each.file]) for place, each in enumerate(pictures)]
    if recipe.kind == "whole":
        return recipe.but(photos=photos, targets={})
    if recipe.kind == "items":
        return as_they_are(photos)
    if isinstance(settings, Mirrored):
        for photo, each in zip(photos, pictures, strict=True):
            extent = fmean(LONE_EXTENTS) if each.is_transparent else 1
            photo.pieces = [[Piece(file=0, x=0, y=0, extent=extent, mirrored=False)]]
            photo.background = recipe.photos[0].background
        return Recipe(kind="composed", photos=photos, size=recipe.size)
    return Recipe(kind="frames", photos=photos, size=recipe.size)  # a new picture has its background already


def _refuse_unfit(pictures: Sequence[NewPicture], least: int) -> None:
    for name, file, _ in pictures:
        size = f"{name} is {file.size[0]} × {file.size[1]}"
        if min(file.size) < least:
            raise StudyError(f"{size}, and this set needs {least} px a side. Enlarge it.")
        if max(file.size) > MOST_STRETCHED * min(file.size):
            raise StudyError(f"{size}, too narrow. Pad it.")
