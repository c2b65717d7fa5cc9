"""Reading pictures as cameras and editors save them."""

import io
import os
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from orientprobe.errors import StudyError
from orientprobe.files import content_digest
from orientprobe.stimuli.recipe import Picture

MAX_PIXELS = 110_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "PPM")
# HEIC and JPEG XL are listed so that a folder's photos in them are refused, not passed over.
_SUFFIXES = ".jpg .jpeg .jfif .png .webp .tif .tiff .bmp .gif .avif .ppm .pgm .heic .heif .jxl".split()  # noqa: SIM905


warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit


def is_picture(path: Path) -> bool:
    return not path.name.startswith(".") and path.suffix.lower() in _SUFFIXES


def pictures_in(folder: Path, may_be_empty: bool = False) -> list[Path]:
    """With those in its subfolders, but for hidden ones."""
    found: list[Path] = []
    visited = set()
    for parent, subfolders, names in os.walk(folder, followlinks=True, onerror=_raise):
        is_new = (real := os.path.realpath(parent)) not in visited  # a link can lead back
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if is_new and not name.startswith("."))
        found += filter(is_picture, (Path(parent, name) for name in sorted(names) if is_new))
    if not (found or may_be_empty):
        raise StudyError(f"{folder} holds no pictures. Name the folder that they lie in.")
    return found


def _raise(error: OSError) -> None:
    raise error


def read_picture(picture: Picture) -> Image.Image:
    """Only ever the content that the job's key stands for."""
    content = Path(picture.path).read_bytes()
    if content_digest(content) != picture.digest:
        raise StudyError(f"{picture.path} has changed since this run began. Put it back, or run again to use it.")
    return decode(content, picture.path)


def decode(content: bytes, path: Path | str) -> Image.Image:
    """Upright, 8 bits a channel, and RGBA only if some of it is transparent."""
    too_large = StudyError(f"{path} is past the limit of {MAX_PIXELS // 10**6} megapixels. Scale it down.")
    try:
        picture: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
        if picture.width * picture.height > MAX_PIXELS:
            raise too_large
        ImageOps.exif_transpose(picture, in_place=True)
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        cause = "is damaged, or not a kind of picture that can be read" if content else "is empty"
        raise StudyError(f"{path} {cause}. Save it again as PNG, JPEG, WebP or TIFF.") from None
    except StudyError:
        raise
    except (OSError, SyntaxError, ValueError) as error:
        raise StudyError(f"{path} cannot be read: {error}. Replace it with a whole copy.") from None
    if picture.mode.startswith(("I", "F")):  # pillow would clip 16-bit grey to white, not scale it
        levels = np.asarray(picture)
        if picture.mode == "F" or levels.min() < 0 or levels.max() >= 2**16:
            raise StudyError(f"{path} has 32-bit values, whose range is unknown. Save it with 8 or 16 bits.")
        picture = Image.fromarray((levels >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = _in_mode(picture, "RGBA")
        if picture.getchannel("A").getextrema()[0] < 255:  # type: ignore[operator]
            return picture
    return _in_mode(picture, "RGB")


def _in_mode(picture: Image.Image, mode: str) -> Image.Image:
    return picture if picture.mode == mode else picture.convert(mode)  # which would copy it even so


def read_photo(file: Picture) -> Image.Image:
    """RGB, with white behind any transparency."""
    picture = read_picture(file)
    if picture.mode == "RGB":
        return picture
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")


def cover(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Scale to fill `size`, and trim what sticks out."""
    return picture if picture.size == size else ImageOps.fit(picture, size, Image.Resampling.LANCZOS)
