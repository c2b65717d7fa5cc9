"""Saves each figure as SVG, as PDF and, for the page, as a small bitmap."""

import base64
import io
import shutil
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

from orientprobe.core.hardware import threads
from orientprobe.core.progress import counted
from orientprobe.report.font import use_font, write_small_font
from orientprobe.report.parts import Wanted
from orientprobe.report.style import SETTINGS

DPI, PAGE_DPI = 200, 125  # of bitmaps, and how large the page shows them


class Drawn(NamedTuple):
    section: str
    title: str
    file: str  # without its suffix
    bitmap: str  # WebP in base64
    width: int
    height: int
    models: Sequence[str]
    sets: Sequence[str]


def drawn(wanted: Wanted) -> Figure:
    with matplotlib.rc_context(SETTINGS):
        return wanted.draw()


def draw_figures(wanted: Sequence[Wanted], folder: Path) -> list[Drawn]:
    shutil.rmtree(folder, ignore_errors=True)  # a removed model's figures go too
    with (
        TemporaryDirectory() as scratch,
        ProcessPoolExecutor(threads(), None, use_font, (write_small_font(Path(scratch)),)) as pool,
    ):
        return list(counted(pool.map(partial(_save, folder), wanted), "figures", len(wanted)))


def _save(folder: Path, wanted: Wanted) -> Drawn:
    file, bitmap, figure = f"{wanted.section}/{wanted.name}", io.BytesIO(), drawn(wanted)
    (folder / wanted.section).mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(SETTINGS):
        figure.savefig(bitmap, format="webp", dpi=DPI, pil_kwargs={"quality": 65, "method": 1})
        figure.savefig(folder / f"{file}.svg", dpi=DPI, metadata={"Date": None})
        figure.savefig(folder / f"{file}.pdf", dpi=2 * DPI, metadata={"CreationDate": None})
    width, height = (round(PAGE_DPI * inches) for inches in figure.get_size_inches())
    encoded = base64.b64encode(bitmap.getvalue()).decode()
    return Drawn(
        wanted.section, wanted.title, f"{folder.name}/{file}", encoded, width, height, wanted.models, wanted.sets
    )
