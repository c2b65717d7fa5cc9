"""Turns a manifest's rows into photos, so that rows with one picture are encoded once and held out together."""

import math
from collections.abc import Sequence
from itertools import groupby

from orientprobe.stimuli.inventory import Inventory
from orientprobe.stimuli.items.rows import ItemRow, refuse_rows
from orientprobe.stimuli.recipe import Photo, Picture, Recipe

MOST_STRETCHED = 100  # times as long as it is wide. Processors refuse or lose a picture beyond


def items_recipe(rows: Sequence[ItemRow], inventory: Inventory) -> Recipe:
    def name(found: tuple[ItemRow, Picture]) -> str:
        return found[0].photo or found[0].written or f"picture {found[1].digest[:10]}"

    # Ordered by content, so that the order of rows changes no result.
    found = zip(rows, _pictures(rows, inventory), strict=True)
    ordered = sorted(found, key=lambda each: (name(each), each[1].size, each[1].digest, str(each[0].item.question)))
    photos = []
    for photo, own in groupby(ordered, key=name):
        items, files = zip(*((row.item, picture) for row, picture in own), strict=True)
        group = min(item.group for item in items)
        photos.append(Photo(name=photo, angles=[0.0] * len(files), files=list(files), items=list(items), group=group))
    return as_they_are(photos)


def as_they_are(photos: Sequence[Photo]) -> Recipe:
    sizes = sorted((file.size for photo in photos for file in photo.files if file.digest), key=math.prod)
    photos = sorted(photos, key=lambda photo: photo.files[0].size)  # so that those that can share a batch are together
    return Recipe(kind="items", photos=photos, size=sizes[len(sizes) // 2] if sizes else None)


def _pictures(rows: Sequence[ItemRow], inventory: Inventory) -> list[Picture]:
    first_with = {row.path: row for row in reversed(rows)}
    read = inventory.pictures([(row.path, row.written) for row in first_with.values()], to_group=True)
    by_path, problems = dict(zip(first_with, read, strict=True)), []
    for row in reversed(first_with.values()):
        picture = by_path[row.path]
        if problem := inventory.problem_with.get(picture.path):
            problems.append(f"{row.where}: {problem if row.written else problem.replace(picture.path, 'its picture')}")
        elif max(picture.size) > MOST_STRETCHED * min(picture.size):
            problems.append(f"{row.where}: its picture is {picture.size[0]} × {picture.size[1]}, too narrow. Pad it.")
    refuse_rows(problems)
    return [by_path[row.path] for row in rows]
