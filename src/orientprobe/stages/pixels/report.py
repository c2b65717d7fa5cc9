"""What the models saw."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from orientprobe.config.study import Study
from orientprobe.report.contents import Contents
from orientprobe.report.parts import Finding, Section, StageReport, Wanted, each_set
from orientprobe.report.rows import Tables
from orientprobe.report.samples import some_frames
from orientprobe.report.style import COLUMN
from orientprobe.report.wording import listed
from orientprobe.stimuli.recipe import Recipe


def collage(recipe: Recipe) -> Figure:
    """One image, which draws far quicker than a panel for each frame."""
    samples, columns = some_frames(recipe), 4
    (height, width, _), rows = samples[0].picture.shape, -(-len(samples) // columns)
    caption, gap = round(0.17 * width), round(0.04 * width)
    sheet = np.full((rows * (height + caption), columns * (width + gap), 3), 255, np.uint8)
    figure = Figure((COLUMN, COLUMN * sheet.shape[0] / sheet.shape[1]))
    panel = figure.add_axes((0, 0, 1, 1))
    for index, sample in enumerate(samples):
        top, left = index // columns * (height + caption) + caption, index % columns * (width + gap)
        sheet[top : top + height, left : left + width] = sample.picture
        panel.text(left + width / 2, top - gap / 2, sample.caption, ha="center", va="bottom")
    panel.imshow(sheet, interpolation="none")
    panel.set_axis_off()
    return figure


def sections(tables: Tables, config: Study) -> Iterator[Section]:
    seen_by = tables["provenance"].groupby("set").model.unique().map(", ".join)
    yield Section(
        70,
        "stimuli",
        "Stimuli",
        "What did the models see?",
        "A sample of each set's frames, with the clockwise angle or the first label. Ambiguous frames are "
        "identical to a frame with another angle.",
        "sets",
        [tables["sets"].assign(seen_by=tables["sets"].set.map(seen_by))],
    )


def figures(contents: Contents) -> Iterator[Wanted]:
    for subject in each_set(contents):
        yield subject.figure("stimuli", "", "", collage, contents.recipes[subject.set, subject.scale])


def findings(tables: Tables, tests: int) -> Iterator[Finding]:
    if names := list(tables["sets"].query("ambiguous_frames > 0").set.unique()):
        some = listed([*names[:3], f"{len(names) - 3} more"] if len(names) > 3 else names)
        left_out = "" if tables["probes"].set.isin(names).all() else " The probes' figures above leave those sets out."
        text = f"In {some}, identical frames carry different labels, so no probe can be right on all.{left_out}"
        yield Finding(80, "stimuli", text, sets=names)


REPORT = StageReport(sections, figures, findings=findings)
