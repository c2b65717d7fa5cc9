"""A small copy of the figures' font. Each PDF embeds a part of it, and cutting up the whole one takes 0.1 s a time."""

from pathlib import Path

from fontTools import subset
from matplotlib import font_manager, rcParams

WHOLE, SMALL = "DejaVu Sans", "DejaVu Sans Part"
LETTERS = [*range(32, 256), *map(ord, "θ−–→…’")]  # any other comes from the whole font
FAMILY_NAMES = (1, 4, 16)  # in a font's name table


def write_small_font(folder: Path) -> Path:
    options = subset.Options(layout_features=[], hinting=False)
    options.drop_tables += ["FFTM", "MATH", "GDEF", "GPOS", "GSUB"]
    font = subset.load_font(font_manager.findfont(WHOLE), options)
    cutter = subset.Subsetter(options)
    cutter.populate(unicodes=LETTERS)
    cutter.subset(font)
    for record in font["name"].names:
        if record.nameID in FAMILY_NAMES:
            record.string = SMALL
    font.save(path := folder / "small.ttf")
    return path


def use_font(path: Path) -> None:
    """For the figures that this process draws from now on."""
    font_manager.fontManager.addfont(path)
    rcParams["font.family"] = [SMALL, WHOLE, "sans-serif"]
