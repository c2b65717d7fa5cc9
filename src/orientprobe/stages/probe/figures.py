"""Which figures the probes get."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from orientprobe.report.contents import Contents
from orientprobe.report.parts import Subject, Wanted, each_set, overview
from orientprobe.report.rows import (
    SPLIT_TITLES,
    main_rows,
    main_tap_rows,
    sound_rows,
    strongest_split,
    swept_rows,
    tap_label,
    unless_encoder,
    where,
)
from orientprobe.report.samples import upright
from orientprobe.stages.probe import photo_plots, plots
from orientprobe.stimuli.recipe import Recipe

MOST_POINTS = 4000  # of one probe's predictions in a figure
EXTREME_PHOTOS = 4


def shown_predictions(contents: Contents) -> pd.DataFrame:
    """Of many millions, only the main trained probes', and of a large set only some."""
    keys = ["model", "set", "scale", "tap", "pooling", "source", "split"]
    probes = main_rows(contents.tables["probes"])
    shown = probes.query("source == 'trained' and split in ('photo', 'random')")[[*keys, "n_test"]]
    parts, random = [], np.random.default_rng(0)
    for chunk in contents.tables.in_chunks("predictions", [*keys, "angle", "error"]):
        rows = chunk[chunk.source == "trained"].merge(shown, on=keys)
        parts.append(rows[random.random(len(rows)) < MOST_POINTS / rows.n_test])
    return pd.concat(parts)


def overviews(contents: Contents) -> Iterator[Wanted]:
    """Of held-out photos or, without those, of the paper's split."""
    probes = sound_rows(main_rows(contents.tables["probes"]), contents.tables["sets"])
    scores = where(probes, split="photo" if (probes.split == "photo").any() else "random")
    title = "The probe's error beside its controls. Further left is better"
    yield overview(title, partial(plots.beside_controls, scores))


def figures(contents: Contents) -> Iterator[Wanted]:
    probes, predictions = main_rows(contents.tables["probes"]), shown_predictions(contents)
    for subject in each_set(contents):
        scores = subject.among(probes)
        yield from _photo_figures(subject)
        if scores.split.str.startswith("arc").any():
            yield subject.figure("arcs", "", "", plots.error_against_arc, scores)
        for model in scores.model.unique():
            yield from _model_figures(subject._replace(model=model), predictions)
    for name, scores in strongest_split(probes).groupby("set"):
        if scores.scale.nunique() > 1:
            title = f"{name}: {SPLIT_TITLES[scores.split.iloc[0]].lower()}"
            draw = partial(plots.error_against_scale, scores)
            yield Wanted("scales", contents.set_in_paths(name), title, draw, list(scores.model.unique()), [name])


def _model_figures(subject: Subject, predictions: pd.DataFrame) -> Iterator[Wanted]:
    predictions = subject.among(predictions)
    for (tap, split), rows in predictions.groupby(["tap", "split"]):
        section = "photos" if split == "photo" else "probes"
        yield subject.figure(section, f"{tap}@{split}", unless_encoder(tap), plots.predicted_against_true, rows)
    for tap, rows in strongest_split(predictions).groupby("tap"):
        yield subject.figure("errors", tap, unless_encoder(tap), plots.error_distribution, rows)
    if len(swept := swept_rows(subject.rows("probes"))):
        answers = subject.rows("answers") if "answers" in subject.contents.tables else pd.DataFrame()
        yield subject.figure("depth", "", "", plots.error_against_depth, swept, answers)


def _photo_figures(subject: Subject) -> Iterator[Wanted]:
    if (scores := main_tap_rows(subject.rows("probes", split="photo"))).empty:
        return
    yield subject.figure("photos", "scores", "the error, the cosine and the sine", photo_plots.scores, scores)
    yield subject.figure(
        "photos", "angles", "error by angle", photo_plots.error_by_angle, subject.rows("errors_by_angle")
    )
    if (curves := subject.rows("learning_curve")).photos.nunique() > 1:
        yield subject.figure(
            "photos", "learning", "learning curves", photo_plots.error_by_photos, curves, scores.chance.iloc[0]
        )
    if len(cells := subject.rows("reading_map", source="trained")):
        about = "the share of the true value that each part of the frame carries"
        yield subject.figure("photos", "map", about, photo_plots.cell_map, cells)
    recipe = subject.contents.recipes[subject.set, subject.scale]
    for (model, tap), photos in main_rows(subject.rows("photos")).groupby(["model", "tap"]):
        count = min(EXTREME_PHOTOS, len(photos) // 2)
        ends = (photos.nsmallest(count, "mae"), photos.nlargest(count, "mae"))
        names = {name.removeprefix("'") for end in ends for name in end.photo}
        shown = recipe.but(photos=[photo for photo in recipe.photos if photo.name.removeprefix("'") in names])
        suffix = f"extremes@{subject.contents.model_in_paths(model)}@{tap}"
        about = f"the best and worst photos for {tap_label(model, tap)}"
        yield subject.figure("photos", suffix, about, _best_and_worst, shown, ends)._replace(models=[model])


def _best_and_worst(recipe: Recipe, ends: Sequence[pd.DataFrame]) -> Figure:
    """Reads the pictures only now, so that the other figures can be drawn without them."""
    return photo_plots.best_and_worst(*(upright(recipe, end.photo, end.mae) for end in ends))
