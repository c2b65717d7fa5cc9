"""Decides which figures a study gets, and saves each as SVG, as PDF and, for the page, as a small bitmap."""

import base64
import io
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from orientprobe.core.hardware import threads
from orientprobe.core.progress import counted
from orientprobe.report import choice_plots, photo_plots, probe_plots, study_plots
from orientprobe.report.contents import Contents
from orientprobe.report.font import use_font, write_small_font
from orientprobe.report.rows import (
    main_choices,
    main_rows,
    main_tap_rows,
    set_label,
    sound_rows,
    strongest_split,
    swept_rows,
    tap_label,
    where,
)
from orientprobe.report.samples import upright
from orientprobe.report.style import SETTINGS

DPI, PAGE_DPI = 200, 125  # of bitmaps, and how large the page shows them
EXTREME_PHOTOS = 4


class Wanted(NamedTuple):
    section: str
    name: str
    title: str
    draw: Callable[[], Figure]
    models: Sequence[str]  # that it shows
    sets: Sequence[str]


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


def draw_figures(contents: Contents, folder: Path) -> list[Drawn]:
    shutil.rmtree(folder, ignore_errors=True)  # a removed model's figures go too
    wanted = list(wanted_figures(contents))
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


class _Subject(NamedTuple):
    """A set at one scale, or one model on it."""

    contents: Contents
    set: str
    scale: str
    model: str = ""

    def rows(self, table: str, **values: str) -> pd.DataFrame:
        place = {"set": self.set, "scale": self.scale} | ({"model": self.model} if self.model else {})
        return where(self.contents.tables[table], **place, **values)

    def figure(self, section: str, suffix: str, about: str, draw: Callable[..., Figure], *given: Any) -> Wanted:
        model = self.model and self.contents.model_in_paths(self.model)
        name = "@".join(filter(None, [model, self.contents.set_in_paths(self.set), self.scale, suffix]))
        title = " on ".join(filter(None, [self.model, set_label(self.set, self.scale)])) + (about and f": {about}")
        models = [self.model] if self.model else list(given[0].model.unique()) if hasattr(given[0], "model") else []
        return Wanted(section, name, title, partial(draw, *given), models, [self.set])


def wanted_figures(contents: Contents) -> Iterator[Wanted]:
    """The first is the report's opening figure."""
    probes = main_rows(contents.tables["probes"])
    yield _opening(contents, sound_rows(probes, contents.tables["sets"]))
    for (name, scale), recipe in contents.recipes.items():
        subject, scores = _Subject(contents, name, scale), where(probes, set=name, scale=scale)
        yield subject.figure("stimuli", "", "", probe_plots.collage, recipe)
        yield from _photo_figures(subject)
        if scores.split.str.startswith("arc").any():
            yield subject.figure("arcs", "", "", probe_plots.error_against_arc, scores)
        for model in scores.model.unique():
            yield from _model_figures(subject._replace(model=model))
            yield from _choice_figures(subject._replace(model=model))
    for name, scores in strongest_split(probes).groupby("set"):
        if scores.scale.nunique() > 1:
            title = f"{name}: {probe_plots.SPLIT_TITLES[scores.split.iloc[0]].lower()}"
            draw = partial(probe_plots.error_against_scale, scores)
            yield Wanted("scales", contents.set_in_paths(name), title, draw, list(scores.model.unique()), [name])
    yield from _transfer_figures(contents)


def _opening(contents: Contents, probes: pd.DataFrame) -> Wanted:
    """The strongest evidence: a model's choices if it made any, else held-out photos, else the paper's split."""
    for (model, name, scale), choices in contents.tables["choices"].groupby(["model", "set", "scale"]):
        rows = main_choices(where(choices, frames=choices.frames.max()))
        rows = rows[rows.question.isna() | (rows.question == rows.question.iloc[0])]
        if len(where(rows, reader="answer")):
            title = f"{model} on {set_label(name, scale)}, asked '{rows.question.iloc[0]}', with 95% intervals"
            draw = partial(choice_plots.reader_scores, rows[~rows.reader.str.contains("shuffled")], 2)
            return Wanted("overview", "overview", title, draw, [], [])
    scores = where(probes, split="photo" if (probes.split == "photo").any() else "random")
    title = "The probe's error beside its controls. Further left is better"
    return Wanted("overview", "overview", title, partial(probe_plots.overview, scores), [], [])


def _model_figures(subject: _Subject) -> Iterator[Wanted]:
    predictions, curves = subject.rows("predictions"), subject.rows("substitution")
    for (tap, split), rows in predictions.groupby(["tap", "split"]):
        suffix, about = f"{tap}@{split}", "" if tap == "encoder" else tap
        yield subject.figure(
            "photos" if split == "photo" else "probes", suffix, about, probe_plots.predicted_against_true, rows
        )
    for tap, rows in (strongest := strongest_split(predictions)).groupby("tap"):
        yield subject.figure("errors", tap, "" if tap == "encoder" else tap, probe_plots.error_distribution, rows)
    for tap, rows in curves.groupby("tap"):
        refits = subject.rows("refit", tap=tap)
        yield subject.figure(
            "substitution", tap, "" if tap == "encoder" else tap, study_plots.substitution, rows, refits
        )
    if len(frames := subject.rows("answer_frames")):
        yield subject.figure("answers", "", "", study_plots.answers, frames, strongest)
    if len(swept := swept_rows(subject.rows("probes"))):
        yield subject.figure("depth", "", "", probe_plots.error_against_depth, swept, subject.rows("answers"))
    if len(pairs := subject.rows("steering_pairs")):
        yield subject.figure("steering", "", "", study_plots.steering, pairs)


def _choice_figures(subject: _Subject) -> Iterator[Wanted]:
    choices = subject.rows("choices", frames="all")
    cells = subject.rows("confusion", frames="all")
    if len(choices):
        yield subject.figure(
            "choices", "scores", "the answer and the probe", choice_plots.reader_scores, main_choices(choices)
        )
    if len(shown := cells[cells.reader.isin(["answer", "probe"])]):
        yield subject.figure("choices", "confusion", "what is taken for what", choice_plots.confusion, shown)
    if len(probes := where(choices, reader="probe")) and len(swept := swept_rows(probes)):
        yield subject.figure("choices", "depth", "the probe at each tap", choice_plots.scores_by_depth, swept)
    tested = subject.rows("choices", frames="repair_test")
    for question in tested.question.dropna().unique():
        rows = tested[(tested.question.fillna(question) == question) & ~tested.reader.isin(["no_image", "untrained"])]
        yield subject.figure("repairs", question, f"asked '{question}'", choice_plots.reader_scores, rows)
    for (question, test), rows in subject.rows("trace").groupby(["question", "test"]):
        if about := {"patch": "tokens patched from the opposite angle", "block": "attention blocked"}.get(test):
            yield subject.figure("trace", f"{question}@{test}", f"'{question}', {about}", choice_plots.trace, rows)


def _photo_figures(subject: _Subject) -> Iterator[Wanted]:
    if (scores := main_tap_rows(subject.rows("probes", split="photo"))).empty:
        return
    yield subject.figure("photos", "scores", "the error, the cosine and the sine", photo_plots.scores, scores)
    yield subject.figure(
        "photos", "angles", "error by angle", photo_plots.error_by_angle, subject.rows("errors_by_angle")
    )
    if (curves := subject.rows("learning_curve")).photos.nunique() > 1:
        yield subject.figure(
            "photos", "learning", "learning curves", photo_plots.learning_curve, curves, scores.chance.iloc[0]
        )
    if len(cells := subject.rows("reading_map", source="trained")):
        about = "the share of the true value that each part of the frame carries"
        yield subject.figure("photos", "map", about, photo_plots.reading_map, cells)
    recipe = subject.contents.recipes[subject.set, subject.scale]
    for (model, tap), photos in main_rows(subject.rows("photos")).groupby(["model", "tap"]):
        count = min(EXTREME_PHOTOS, len(photos) // 2)
        ends = (photos.nsmallest(count, "mae"), photos.nlargest(count, "mae"))
        samples = [upright(recipe, end.photo, end.mae) for end in ends]
        suffix = f"extremes@{subject.contents.model_in_paths(model)}@{tap}"
        about = f"the best and worst photos for {tap_label(model, tap)}"
        yield subject.figure("photos", suffix, about, photo_plots.best_and_worst, *samples)._replace(models=[model])


def _transfer_figures(contents: Contents) -> Iterator[Wanted]:
    for (model, tap, scale), pairs in contents.tables["transfer"].groupby(["model", "tap", "scale"]):
        for names in _linked_sets(pairs):
            first = min(map(contents.set_in_paths, names))
            name = f"matrix@{contents.model_in_paths(model)}@{tap}@{first}@{scale}"
            title = f"{tap_label(model, tap)}, scale {scale}: trained on each row's set, and tested on each column's"
            draw = partial(study_plots.transfer_matrix, pairs[pairs.train.isin(names)])
            yield Wanted("background", name, title, draw, [model], sorted(names))
    for (train, scale), rows in contents.tables["transfer_predictions"].groupby(["train", "scale"]):
        yield _Subject(contents, train, scale).figure(
            "background", "", "its probe on other sets", study_plots.transfer_predictions, rows
        )


def _linked_sets(pairs: pd.DataFrame) -> list[set[str]]:
    """Sets that pairs join, directly or not. One matrix for all would be mostly empty."""
    groups: list[set[str]] = []
    for pair in map(set, zip(pairs.train, pairs.test, strict=True)):
        joined = pair.union(*(group for group in groups if group & pair))
        groups = [*(group for group in groups if not group & pair), joined]
    return sorted(groups, key=min)
