"""Upright copies of pictures."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image

from orientprobe.core.errors import StudyError
from orientprobe.core.files import atomic
from orientprobe.core.parallel import ahead
from orientprobe.core.progress import counted
from orientprobe.stimuli.pictures import read_picture
from orientprobe.stimuli.recipe import Picture

KEPT_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP"}  # others become PNG
QUALITY = 95


def places_for(pictures: Sequence[Picture], folder: Path) -> list[Path]:
    """Under their own names and subfolders. No file is ever replaced."""
    paths = [Path(os.path.abspath(each.path)) for each in pictures]  # noqa: PTH100  Links keep their names
    root = os.path.commonpath([path.parent for path in paths])
    places = [folder / path.relative_to(root) for path in paths]
    places = [each if each.suffix.lower() in KEPT_FORMATS else each.with_name(f"{each.name}.png") for each in places]
    if taken := next((place for place in places if os.path.lexists(place)), None):
        raise StudyError(f"{taken} exists already. Name another folder for the upright copies.")
    folder.mkdir(parents=True, exist_ok=True)
    return places


def _write_upright(file: Picture, angle: float, place: Path) -> None:
    picture, kind = read_picture(file), KEPT_FORMATS[place.suffix.lower()]
    corners = None if picture.mode == "RGBA" else "white"
    upright = picture.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=corners)
    profile = picture.info.get("icc_profile") or b""
    upright.info = {}  # such as the orientation, which is applied already
    with atomic(place) as partial:
        upright.save(partial, kind, quality=QUALITY, icc_profile=profile if profile[16:20] == b"RGB " else b"")


def straighten(pictures: Sequence[Picture], angles: Iterable[float], places: Sequence[Path]) -> None:
    written = ahead(lambda each: _write_upright(*each), zip(pictures, angles, places, strict=True))
    list(counted(written, "upright copies", len(places)))
