"""Other shots of a photo's scene, and things that different photos can share."""

import io
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

Change = Callable[[Image.Image, Generator], Image.Image]


def cropped(photo: Image.Image, random: Generator, least: float = 0.5, most: float = 0.95) -> Image.Image:
    size = np.array(photo.size) * random.uniform(least, most)
    corner = random.uniform(0, photo.size - size)
    return photo.crop((*corner, *(corner + size)))


def panned(photo: Image.Image, random: Generator) -> tuple[Image.Image, Image.Image]:
    """Two windows that share 50 to 90% of their area."""
    size = np.array(photo.size) * 2 / 3
    shift = size * (1 - random.uniform(0.5, 0.9) ** random.dirichlet([0.5, 0.5]))
    return photo.crop((0, 0, *size)), photo.crop((*shift, *(shift + size)))


def turned(photo: Image.Image, random: Generator, expand: bool = False) -> Image.Image:
    fill = str(random.choice(["black", "white"]))
    return photo.rotate(random.uniform(0, 360), Image.Resampling.BICUBIC, expand, fillcolor=fill)


def turned_and_cropped(photo: Image.Image, random: Generator) -> Image.Image:
    side = int(min(photo.size) / 2**0.5)
    left, top = (photo.width - side) // 2, (photo.height - side) // 2
    return turned(photo, random).crop((left, top, left + side, top + side))


def transposed(photo: Image.Image, random: Generator) -> Image.Image:
    return photo.transpose(Image.Transpose(random.integers(7)))


def rescaled(photo: Image.Image, random: Generator) -> Image.Image:
    side = round(64 * 2 ** random.uniform(0, 4))
    return ImageOps.contain(photo, (side, side))


def compressed(photo: Image.Image, random: Generator) -> Image.Image:
    photo.save(file := io.BytesIO(), "JPEG", quality=int(random.integers(20, 80)))
    return Image.open(file)


def exposed(photo: Image.Image, random: Generator) -> Image.Image:
    return ImageEnhance.Brightness(photo).enhance(1.6 ** random.uniform(-1, 1))


def blurred_and_noisy(photo: Image.Image, random: Generator) -> Image.Image:
    levels = np.asarray(photo.filter(ImageFilter.GaussianBlur(random.uniform(0, min(photo.size) / 150))))
    return Image.fromarray(random.normal(levels, random.uniform(0, 10)).clip(0, 255).astype(np.uint8))


def tilted(photo: Image.Image, random: Generator) -> Image.Image:
    """Each corner moves inwards by up to 8% of the side."""
    corners = np.abs([[0, 0], [0, 1], [1, 1], [1, 0]] - random.uniform(0, 0.08, (4, 2))) * photo.size
    return photo.transform(photo.size, Image.Transform.QUAD, corners.ravel().tolist(), Image.Resampling.BICUBIC)


def partly_moved(photo: Image.Image, random: Generator) -> Image.Image:
    part, moved = cropped(photo, random, 0.25, 0.4), photo.copy()
    moved.paste(part, tuple(random.integers(np.subtract(photo.size, part.size)).tolist()))
    return moved


def combined(photo: Image.Image, random: Generator) -> Image.Image:
    photo = cropped(turned_and_cropped(photo, random), random, 0.8)
    return compressed(exposed(transposed(photo, random), random), random)


CHANGES: dict[str, Change] = {
    "Cropped to 70–95% of the side": lambda photo, random: cropped(photo, random, 0.7),
    "Cropped to 50–70%": lambda photo, random: cropped(photo, random, 0.5, 0.7),
    "Cropped to 50%": lambda photo, random: cropped(photo, random, 0.5, 0.5),
    "Turned, with blank corners": turned,
    "Turned on a larger canvas": lambda photo, random: turned(photo, random, expand=True),
    "Turned and cropped": turned_and_cropped,
    "Quarter turns and mirror images": transposed,
    "Rescaled to 64–1,024 px": rescaled,
    "JPEG at quality 20–80": compressed,
    "Up to 1.6 times as bright or dark": exposed,
    "Blurred and noisy": blurred_and_noisy,
    "Slight perspective": tilted,
    "A part moved": partly_moved,
    "Turned, cropped, mirrored, brightened and JPEG": combined,
}


def _lettered(photo: Image.Image, text: str, height: float, size: float) -> Image.Image:
    draw, side = ImageDraw.Draw(photo := photo.copy()), min(photo.size)
    draw.text((0.08 * side, height * photo.height), text, "white", font_size=size * side, stroke_width=1)
    return photo


def watermarked(photo: Image.Image) -> Image.Image:
    return _lettered(photo, "© PhotoStock", 0.45, 0.13)


def dated(photo: Image.Image) -> Image.Image:
    return _lettered(photo, "2024-05-17 12:30", 0.88, 0.08)


def letterboxed(photo: Image.Image) -> Image.Image:
    return ImageOps.expand(ImageOps.pad(ImageOps.fit(photo, (280, 160)), (280, 280)), 10, "grey")


def on_backdrop(photo: Image.Image, backdrop: Image.Image) -> Image.Image:
    """As a round object, with the same outline and place as all others."""
    ImageDraw.Draw(outline := Image.new("L", (300, 300))).ellipse((50, 50, 250, 250), 255)
    return Image.composite(photo.resize(outline.size), backdrop.resize(outline.size), outline)
