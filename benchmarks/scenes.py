"""Both errors of grouping by scene, and its time, on the distinct photos in the folder that $PHOTOS names."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from benchmarks import variants
from benchmarks.photos import time_plans
from orientprobe.stimuli.pictures import pictures_in
from orientprobe.stimuli.scenes.search import scene_numbers
from orientprobe.stimuli.scenes.sketch import sketch_of


def _photos() -> dict[str, Image.Image]:
    if "PHOTOS" not in os.environ:
        print("Set PHOTOS to a folder of distinct photos to measure grouping by scene.")
        return {}
    return {
        path.name: ImageOps.contain(Image.open(path).convert("RGB"), (299, 299))
        for path in pictures_in(Path(os.environ["PHOTOS"]))
    }


def _numbers(pictures: Iterable[Image.Image]) -> np.ndarray:
    return np.array(scene_numbers([sketch_of(picture) for picture in pictures]))


def scenes(folder: Path) -> None:
    if not (named := _photos()):
        return
    photos, random = list(named.values()), np.random.default_rng(1)

    def report_pairs(title: str, pairs: Iterable[tuple[Image.Image, Image.Image]]) -> None:
        first, second = _numbers(picture for pair in pairs for picture in pair).reshape(-1, 2).T
        print(
            f"{title}: {np.mean(first == second):.1%} joined, {len(first) - len(set(first))} with another photo",
            flush=True,
        )

    for title, change in variants.CHANGES.items():
        report_pairs(title, ((photo, change(photo, random)) for photo in photos))
    report_pairs("Shifted, sharing 50–90%", (variants.panned(photo, random) for photo in photos))
    small = (photo.resize((64, 64)) for photo in photos)
    report_pairs("64 px, cropped to 50–95%", ((photo, variants.cropped(photo, random)) for photo in small))
    stamped = (variants.panned(photo, random) for photo in photos)
    report_pairs("Shifted under one timestamp", (tuple(map(variants.dated, pair)) for pair in stamped))

    for title, shared in {
        "As they are": lambda photo: photo,
        "With one watermark and timestamp": lambda photo: variants.watermarked(variants.dated(photo)),
        "Letterboxed and framed": variants.letterboxed,
        "As objects on white": lambda photo: variants.on_backdrop(photo, Image.new("RGB", (1, 1), "white")),
        "As objects before one photo": lambda photo: variants.on_backdrop(photo, photos[0]),
    }.items():
        numbers, names = _numbers(map(shared, photos)), np.array(list(named))
        joined = [names[numbers == number].tolist() for number in np.flatnonzero(np.bincount(numbers) > 1)]
        print(f"{title}: {len(photos)} different photos in {len(set(numbers))} groups", *joined, flush=True)

    wide = Image.fromarray(np.hstack([ImageOps.fit(photo, (299, 299)) for photo in photos[:20]]))
    for count in (1250, 5000):
        frames = [sketch_of(wide.crop((left, 0, left + 299, 299))) for left in range(count)]
        started = time.process_time()
        groups = len(set(scene_numbers(frames)))
        print(f"A pan of {count:,} frames: {groups} group(s) in {time.process_time() - started:.1f} s of CPU")


def plan_real_photos(folder: Path) -> None:
    """Each JPEG is a blend of two photos, each bent at random, so that there are enough that differ."""
    if not (photos := [np.asarray(ImageOps.fit(photo, (300, 300))) for photo in _photos().values()]):
        return
    (blends := folder / "real" / "blends").mkdir(parents=True)
    random, grid = np.random.default_rng(0), np.dstack(np.meshgrid(np.linspace(0, 300, 7), np.linspace(0, 300, 7)))

    def bent() -> np.ndarray:
        places = cv2.resize(random.normal(grid, 20).astype(np.float32), (400, 300), interpolation=cv2.INTER_CUBIC)
        return cv2.remap(photos[random.integers(len(photos))], places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)

    for number in range(10_000):
        Image.fromarray(bent() // 2 + bent() // 2).save(blends / f"{number}.jpg", quality=90)
    time_plans(blends.parent, blends, "10,000 photos of 400 × 300")
