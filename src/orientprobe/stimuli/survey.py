"""Finds and checks a study's pictures, and turns each set into recipes."""

import math
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orientprobe.angles import on_circle
from orientprobe.config import MAX_FRAMES, MAX_SIDE, MIN_ANGLES, Angles, Blended, Frames, InPlace, PictureSet, Whole
from orientprobe.errors import StudyError, suggestion
from orientprobe.files import FileMemo
from orientprobe.parallel import ahead
from orientprobe.stimuli import patterns
from orientprobe.stimuli.manifest import read_folder, read_manifest
from orientprobe.stimuli.pictures import describe_picture, pictures_in
from orientprobe.stimuli.recipe import CutOut, Photo, Picture, Recipe
from orientprobe.stimuli.samples import sample_path

WHOLE_SIDE, SCENE_SIDE = 384, 512
PATCH_SHARE = 0.94  # of the background's shorter side


def locate(name: str, folders: Sequence[Path]) -> Path:
    """A relative path may start at the config's folder or at the working directory."""
    options = [(folder / Path(name).expanduser()).absolute() for folder in folders]
    found = list({option.resolve(): option for option in options if option.exists()}.values())
    if len(found) > 1:
        raise StudyError(f"'{name}' could mean {found[0]} or {found[1]}. Write its full path.")
    return (found or options)[0]


class Survey:
    def __init__(self, folders: Sequence[Path], memo: FileMemo) -> None:
        self.folders, self.memo = folders, memo
        self.missing: dict[str, str] = {}  # as the config writes it: the key that names it
        self._facts: dict[str, dict[str, Any]] = {}
        self._key = ""

    def recipes(self, name: str, pictures: PictureSet) -> dict[str, Recipe]:
        """One recipe a scale."""
        self._key = f"sets.{name}"
        try:
            match pictures:
                case Whole():
                    return {"1": self._whole(pictures)}
                case InPlace():
                    return {"1": self._in_place(pictures)}
                case Blended():
                    return self._blended(pictures)
                case Frames():
                    return {"1": self._frames(pictures)}
        except (ValueError, OSError) as error:
            raise StudyError(
                f"{self._key}: {str(error).rstrip('.')}{'' if str(error).endswith('?') else '.'}"
            ) from None

    def _find(self, name: str) -> Path:
        return sample_path(name[7:].strip()) if name.startswith("sample:") else locate(name, self.folders)

    def _picture(self, name: str | Path) -> Picture:
        path = name if isinstance(name, Path) else self._find(name)
        # macOS and Linux can spell an accent differently in the same name.
        spellings = (Path(unicodedata.normalize(form, str(path))) for form in ("NFC", "NFD"))
        path = next((option for option in (path, *spellings) if option.exists()), path)
        if not path.exists():
            self.missing.setdefault(str(name), self._key)
            return Picture(path=str(path), digest="")
        if str(path) not in self._facts:
            self._facts[str(path)] = self.memo.get(path, describe_picture)
        facts = self._facts[str(path)]
        return Picture(path=str(path), digest=facts["digest"], pixels=math.prod(facts["size"]))

    def _size(self, file: Picture | str) -> tuple[int, int] | None:
        if isinstance(file, str):
            return patterns.SIZE
        return tuple(self._facts[file.path]["size"]) if file.digest else None

    def _scene_size(self, file: Picture | str) -> tuple[int, int] | None:
        if not (size := self._size(file)):
            return None
        if min(size) < 16 or max(size) > 16 * min(size):
            assert isinstance(file, Picture)
            raise StudyError(
                f"{file.path} is {size[0]} × {size[1]}, too small or narrow for a frame. Use another picture"
            )
        shrink = max(1, max(size) / SCENE_SIDE)
        return round(size[0] / shrink), round(size[1] / shrink)

    def _background(self, name: str) -> Picture | str:
        if not name.startswith("pattern:"):
            return self._picture(name)
        if name[8:] not in patterns.PERIODS:
            raise StudyError(f"there is no '{name}'. {suggestion(name[8:], patterns.PERIODS)}")
        return name[8:]

    def _photos(self, names: list[str], angles: Angles | None, span: int) -> list[Photo]:
        values = (angles or Angles()).values(span)
        listed: list[tuple[str, str | Path]] = []
        for name in names:
            if (path := self._find(name)).is_dir():
                listed += [(file.name, file) for file in pictures_in(path)]
            else:
                listed.append((name if name.startswith("sample:") else path.name, name))
        _check_counts(len(listed) * len(values), values)
        photos: dict[str, Photo] = {}
        listed.sort(key=lambda entry: entry[0])
        for (label, _), picture in zip(listed, ahead(self._picture, [file for _, file in listed]), strict=True):
            if label in photos:
                raise StudyError(f"two photos are named {label}. Rename one")
            photos[label] = Photo(name=label, angles=values, files=[picture])
        self._check_distinct({photo.name: photo.files for photo in photos.values()})
        return list(photos.values())

    def _check_distinct(self, files: dict[str, list[Picture]]) -> None:
        owners: dict[str, str] = {}
        for photo, pictures in files.items():
            for picture in pictures:
                if owners.setdefault(digest := picture.digest or picture.path, photo) != photo:
                    raise StudyError(
                        f"{owners[digest]} and {photo} share the picture {picture.path}, "
                        "so neither could be held out. Remove one"
                    )

    def _whole(self, pictures: Whole) -> Recipe:
        photos = self._photos(pictures.image, pictures.angles, 180)
        for photo in photos:
            size = self._size(photo.files[0])
            if size and (largest := math.floor(min(size) / math.sqrt(2))) < (pictures.crop or 16):
                raise StudyError(
                    f"a crop of {pictures.crop or 16} px would show empty canvas as {photo.name} "
                    f"({size[0]} × {size[1]}) turns. The largest crop that fits is {largest}"
                )
        side = pictures.size or min(pictures.crop or WHOLE_SIDE, MAX_SIDE)
        return Recipe(kind="whole", photos=photos, size=(side, side), crop=pictures.crop, resample=pictures.resample)

    def _in_place(self, pictures: InPlace) -> Recipe:
        values = (pictures.angles or Angles()).values(180)
        _check_counts(len(values), values)
        objects = []
        for placed in pictures.objects:
            image = self._picture(placed.image)
            mask = self._picture(placed.mask) if placed.mask and placed.mask != "ellipse" else None
            facts, mask_facts = self._facts.get(image.path), self._facts.get(mask.path if mask else "")
            if facts and not placed.mask and not facts["transparent"]:
                raise StudyError(f"{image.path} has no transparency. Give a 'mask' picture, or 'mask: ellipse'")
            if any(given and given["blank"] for given in (facts, mask_facts)):
                raise StudyError(f"{(mask or image).path} shows nothing. Make the object opaque, or white in the mask")
            if mask and facts and mask_facts and not _same_aspect(facts["size"], mask_facts["size"]):
                raise StudyError(f"{mask.path} has another shape than {image.path}. Use a mask of the picture's size")
            outline: Any = mask or placed.mask or None  # a picture, or "ellipse"
            objects.append(CutOut(image=image, mask=outline, area=placed.area, at=placed.at))
        background = self._background(pictures.background)
        return Recipe(
            kind="in_place",
            photos=[Photo(name="scene", angles=values)],
            size=pictures.size or self._scene_size(background),
            background=background,
            objects=objects,
            resample=pictures.resample,
        )

    def _blended(self, pictures: Blended) -> dict[str, Recipe]:
        photos = self._photos(pictures.foreground, pictures.angles, 360)
        background = self._background(pictures.background)
        size = pictures.size or self._scene_size(background)
        radius = pictures.radius or (PATCH_SHARE * min(size) / 2 if size else None)
        if size and radius and radius > min(size) / 2:
            raise StudyError(
                f"a radius of {radius:g} does not fit {size[0]} × {size[1]}. Use at most {min(size) / 2:g}"
            )
        if radius and radius / max(pictures.scales) < 2:
            raise StudyError(f"scales: the smallest patch is under 4 px wide. Use scales up to {int(radius / 2)}")
        return {
            f"{scale:g}": Recipe(
                kind="blended",
                photos=photos,
                size=size,
                background=background,
                radius=radius and radius / scale,
                condition=pictures.condition,
                resample=pictures.resample,
            )
            for scale in pictures.scales
        }

    def _frames(self, pictures: Frames) -> Recipe:
        source = self._find(pictures.manifest or pictures.folder or "")
        if not (source.is_file() if pictures.manifest else source.is_dir()):
            raise StudyError(f"there is no {'file' if pictures.manifest else 'folder'} {source}. Correct the path")
        entries = read_manifest(source) if pictures.manifest else read_folder(source, pictures.pattern)
        if pictures.angles:
            wanted = set(on_circle(pictures.angles.values(360)).tolist())
            entries = [entry for entry in entries if float(on_circle(entry.angle)) in wanted]
        _check_counts(len(entries), [entry.angle for entry in entries])
        found = list(ahead(lambda entry: (entry.photo or "scene", entry.angle, self._picture(entry.file)), entries))
        photos: dict[str, Photo] = {}
        # Ordered by content, so that neither the order of rows nor file names change a result.
        for label, angle, file in sorted(found, key=lambda row: (*row[:2], row[2].digest)):
            photo = photos.setdefault(label, Photo(name=label, angles=[]))
            photo.angles.append(angle)
            photo.files.append(file)
        self._check_distinct({label: photo.files for label, photo in photos.items()})
        files = [file for photo in photos.values() for file in photo.files]
        sizes = {file.path: size for file in files if (size := self._size(file))}
        first = next((file for file in files if file.digest), files[0])
        for path, size in sizes.items():
            if not pictures.size and not _same_aspect(size, expected := sizes[first.path]):
                raise StudyError(
                    f"{path} is {size[0]} × {size[1]} but {first.path} is {expected[0]} × {expected[1]}, and a "
                    "frame's shape can give its angle away. Crop them alike, or set 'size' to crop their centres"
                )
        return Recipe(kind="frames", photos=list(photos.values()), size=pictures.size or self._scene_size(first))


def _same_aspect(first: Sequence[int], second: Sequence[int]) -> bool:
    return math.isclose(first[0] / first[1], second[0] / second[1], rel_tol=0.02)


def _check_counts(frames: int, angles: list[float]) -> None:
    if frames > MAX_FRAMES:
        raise StudyError(f"{frames:,} frames is past the limit of {MAX_FRAMES:,} a set. Use fewer angles or photos")
    if (distinct := len(set(on_circle(angles).tolist()))) < MIN_ANGLES:
        raise StudyError(f"{distinct} distinct angles are too few to split. Give at least {MIN_ANGLES}")
