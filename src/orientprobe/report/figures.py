"""Decides which figures a study gets, and saves each as SVG and, for the page, as a small bitmap."""

import base64
import io
import shutil
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from orientprobe.hardware import threads
from orientprobe.report import choice_plots, photo_plots, probe_plots, study_plots
from orientprobe.report.choice_findings import main_choices
from orientprobe.report.samples import upright
from orientprobe.report.style import (
    SETTINGS,
    Tables,
    main_rows,
    main_tap_rows,
    set_label,
    sound_rows,
    swept_rows,
    tap_label,
    where,
)
from orientprobe.stimuli.recipe import Recipe

DPI = 120
EXTREME_PHOTOS = 6


class Wanted(NamedTuple):
    section: str
    name: str
    title: str
    draw: Callable[[], Figure]


class Drawn(NamedTuple):
    section: str
    title: str
    file: str
    bitmap: str  # WebP in base64
    width: int
    height: int


def draw_figures(tables: Tables, recipes: Mapping[tuple[str, str], Recipe], folder: Path) -> list[Drawn]:
    shutil.rmtree(folder, ignore_errors=True)  # a removed model's figures go too
    with ProcessPoolExecutor(threads()) as pool:
        return list(pool.map(partial(_save, folder), _wanted(tables, recipes)))


def _save(folder: Path, wanted: Wanted) -> Drawn:
    path, bitmap = folder / wanted.section / f"{wanted.name}.svg", io.BytesIO()
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(SETTINGS):
        figure = wanted.draw()
        figure.savefig(bitmap, format="webp", dpi=DPI, pil_kwargs={"quality": 72, "method": 2})
        figure.set_layout_engine(None)  # laid out once, which is most of the time
        figure.savefig(path, dpi=DPI, metadata={"Date": None})
    width, height = (round(100 * inches) for inches in figure.get_size_inches())
    file = path.relative_to(folder.parent).as_posix()
    return Drawn(wanted.section, wanted.title, file, base64.b64encode(bitmap.getvalue()).decode(), width, height)


def _wanted(tables: Tables, recipes: Mapping[tuple[str, str], Recipe]) -> Iterator[Wanted]:
    probes = main_rows(tables["probes"])
    predictions = main_rows(tables["predictions"])
    yield Wanted("overview", "overview", "Overview", partial(probe_plots.overview, sound_rows(probes, tables["sets"])))
    for (name, scale), recipe in recipes.items():
        place = {"set": name, "scale": scale}
        yield from _photo_figures(tables, place, recipe)
        scores, predicted = where(probes, **place), where(predictions, **place)
        curves, frames = where(tables["substitution"], **place), where(tables["answer_frames"], **place)
        options = {
            "stimuli": (True, partial(probe_plots.collage, recipe)),
            "probes": (len(predicted), partial(probe_plots.predicted_against_true, predicted)),
            "errors": (len(predicted), partial(probe_plots.error_distribution, predicted)),
            "arcs": (scores.split.str.startswith("arc").any(), partial(probe_plots.error_against_arc, scores)),
            "substitution": (len(curves), partial(study_plots.substitution, curves, where(tables["refit"], **place))),
            "answers": (len(frames), partial(study_plots.answers, frames, predicted)),
        }
        for section, (present, draw) in options.items():
            if present:
                yield Wanted(section, "{set}@{scale}".format(**place), set_label(*place.values()), draw)
    for name, scores in where(probes, split="random").groupby("set"):
        if scores.scale.nunique() > 1:
            yield Wanted("scales", name, name, partial(probe_plots.error_against_scale, scores))
    for (model, name, scale), scores in tables["probes"].groupby(["model", "set", "scale"]):
        place, file, title = (
            {"model": model, "set": name, "scale": scale},
            f"{model}@{name}@{scale}",
            f"{model}: {set_label(name, scale)}",
        )
        if len(swept := swept_rows(scores)):
            yield Wanted(
                "depth",
                file,
                title,
                partial(probe_plots.error_against_depth, swept, where(tables["answers"], **place)),
            )
        if len(pairs := where(tables["steering_pairs"], **place)):
            yield Wanted("steering", file, title, partial(study_plots.steering, pairs))
        yield from _choice_figures(tables, place, file, title)
    yield from _transfer_figures(tables)


def _choice_figures(tables: Tables, place: Mapping[str, str], file: str, title: str) -> Iterator[Wanted]:
    def wanted(section: str, name: str, caption: str, draw: Callable[..., Figure], rows: pd.DataFrame) -> Wanted:
        return Wanted(section, f"{file}@{name}", f"{title}: {caption}", partial(draw, rows))

    choices, cells = where(tables["choices"], **place), where(tables["confusion"], **place)
    if len(rows := main_choices(where(choices, frames="all"))):
        yield wanted("choices", "scores", "the answer beside the probe", choice_plots.reader_scores, rows)
        shown = cells[(cells.frames == "all") & cells.reader.isin(["answer", "probe"])]
        yield wanted("choices", "confusion", "what is taken for what", choice_plots.confusion, shown)
    if len(swept := swept_rows(where(choices, frames="all", reader="probe").astype({"tap": str}))):
        yield wanted("choices", "depth", "the probe at each tap", choice_plots.scores_by_depth, swept)
    tested = where(choices, frames="repair_test")
    for question in tested.question.dropna().unique():
        rows = tested[(tested.question.fillna(question) == question) & ~tested.reader.isin(["no_image", "untrained"])]
        yield wanted("repairs", question, f"asked '{question}'", choice_plots.reader_scores, rows)
    for question, rows in where(tables["trace"], **place).groupby("question"):
        yield wanted("trace", question, f"asked '{question}'", choice_plots.trace, rows)


def _photo_figures(tables: Tables, place: Mapping[str, str], recipe: Recipe) -> Iterator[Wanted]:
    def wanted(name: str, title: str, draw: Callable[..., Figure], *given: Any) -> Wanted:
        file = "{set}@{scale}@".format(**place) + name
        return Wanted("photos", file, f"{set_label(*place.values())}: {title}", partial(draw, *given))

    scores = main_tap_rows(where(tables["probes"], split="photo", **place))
    if scores.empty:
        return
    yield wanted("scores", "the error, the cosine and the sine", photo_plots.scores, scores)
    yield wanted("angles", "error by angle", photo_plots.error_by_angle, where(tables["errors_by_angle"], **place))
    if (curves := where(tables["learning_curve"], **place)).photos.nunique() > 1:
        yield wanted("learning", "learning curves", photo_plots.learning_curve, curves, scores.chance.iloc[0])
    if len(cells := where(tables["reading_map"], source="trained", **place)):
        yield wanted("map", "where in the frame the probe reads", photo_plots.reading_map, cells)
    for (model, tap), photos in main_rows(where(tables["photos"], **place)).groupby(["model", "tap"]):
        count = min(EXTREME_PHOTOS, len(photos) // 2)
        ends = (photos.nsmallest(count, "mae"), photos.nlargest(count, "mae"))
        samples = [upright(recipe, end.photo, end.mae) for end in ends]
        title = f"the best and worst photos for {tap_label(model, tap)}"
        yield wanted(f"extremes@{model}@{tap}", title, photo_plots.best_and_worst, *samples)


def _transfer_figures(tables: Tables) -> Iterator[Wanted]:
    for (model, tap, scale), pairs in tables["transfer"].groupby(["model", "tap", "scale"]):
        for names in _linked_sets(pairs):
            title = f"{tap_label(model, tap)}: the matrix of {set_label(min(names), scale)} and {len(names) - 1} more"
            draw = partial(study_plots.transfer_matrix, pairs[pairs.train.isin(names)])
            yield Wanted("background", f"matrix@{model}@{tap}@{min(names)}@{scale}", title, draw)
    for (train, scale), rows in tables["transfer_predictions"].groupby(["train", "scale"]):
        title = f"Trained on {set_label(train, scale)}"
        yield Wanted("background", f"{train}@{scale}", title, partial(study_plots.transfer_predictions, rows))


def _linked_sets(pairs: pd.DataFrame) -> list[set[str]]:
    """Sets that pairs join, directly or not. One matrix for all would be mostly empty."""
    groups: list[set[str]] = []
    for pair in map(set, zip(pairs.train, pairs.test, strict=True)):
        groups = [group for group in groups if not group & pair] + [
            pair.union(*(group for group in groups if group & pair))
        ]
    return sorted(groups, key=min)
