"""Which figures the probes get."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from orientprobe.config.sets import TURN
from orientprobe.report.contents import Contents
from orientprobe.report.parts import Subject, Wanted, each_set, overview
from orientprobe.report.rows import (
    SPLIT_TITLES,
    Tables,
    filled,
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
from orientprobe.stages.probe.measures import ANGLE, BY_TARGET, Measure, measures
from orientprobe.stimuli.recipe import Recipe

MOST_POINTS = 4000  # of one probe's predictions in a figure
EXTREME_PHOTOS = 4


def shown_predictions(contents: Contents) -> pd.DataFrame:
    """Of many millions, only those of the main trained probes of angles, and of a large set only some."""
    keys = ["model", "set", "scale", "tap", "pooling", "source", "split", "target"]
    probes = filled(main_rows(contents.tables["probes"]), target=TURN, kind="angle")
    shown = probes.query("source == 'trained' and kind == 'angle' and split in ('photo', 'random')")[[*keys, "n_test"]]
    parts, random = [], np.random.default_rng(0)
    for chunk in contents.tables.in_chunks("predictions", [*keys, "angle", "error"]) if len(shown) else ():
        rows = filled(chunk[chunk.source == "trained"], target=TURN).merge(shown, on=keys)
        parts.append(rows[random.random(len(rows)) < MOST_POINTS / rows.n_test])
    return pd.concat(parts) if parts else shown


def overviews(contents: Contents) -> Iterator[Wanted]:
    """Of held-out photos or, without those, of the paper's split."""
    for measure in measures(contents.tables):
        probes = sound_rows(main_rows(measure.rows(contents.tables)["probes"]), contents.tables["sets"])
        if len(scores := where(probes, split="photo" if (probes.split == "photo").any() else "random")):
            score, side = ("accuracy", "right") if measure.is_accuracy else ("error", "left")
            title = f"The probe's {score} beside its controls. Further {side} is better"
            yield overview(title, plots.beside_controls, scores, measure)


def figures(contents: Contents) -> Iterator[Wanted]:
    predictions = shown_predictions(contents)
    for number, measure in enumerate(measures(contents.tables)):
        own = _TargetFigures(measure, measure.rows(contents.tables), where(predictions, target=measure.target))
        for wanted in (each for subject in each_set(contents) for each in own.of_set(subject)):
            yield wanted if measure.is_turn else _among_targets(wanted, measure, number)
    for name, scores in strongest_split(main_rows(ANGLE.rows(contents.tables)["probes"])).groupby("set"):
        if scores.scale.nunique() > 1:
            title = f"{name}: {SPLIT_TITLES[scores.split.iloc[0]].lower()}"
            draw = partial(plots.error_against_scale, scores)
            yield Wanted("scales", contents.set_in_paths(name), title, draw, list(scores.model.unique()), [name])


def _among_targets(wanted: Wanted, measure: Measure, number: int) -> Wanted:
    in_path = measure.target if re.fullmatch(r"[\w-]{1,60}", measure.target) else f"target-{number}"
    return wanted._replace(
        section="depth" if wanted.section == "depth" else "targets",
        name=f"{wanted.name}@{in_path}",
        title=f"'{measure.target}', {wanted.title}",
    )


@dataclass(frozen=True)
class _TargetFigures:
    measure: Measure
    tables: Tables  # that target's
    predictions: pd.DataFrame

    def of_set(self, subject: Subject) -> Iterator[Wanted]:
        scores = subject.among(main_rows(self.tables["probes"]))
        if len(held_out := main_tap_rows(where(subject.among(self.tables["probes"]), split="photo"))):
            yield from self._of_photos(subject, held_out)
        if scores.split.str.startswith("arc").any():
            yield subject.figure("arcs", "", "", plots.error_against_arc, scores)
        for model in scores.model.unique():
            yield from self._of_model(subject._replace(model=model))

    def _of_model(self, subject: Subject) -> Iterator[Wanted]:
        predictions, is_turn = subject.among(self.predictions), self.measure.is_turn
        for (tap, split), rows in predictions.groupby(["tap", "split"]):
            section = "photos" if split == "photo" else "probes"
            yield subject.figure(section, f"{tap}@{split}", unless_encoder(tap), plots.predicted_against_true, rows)
        for tap, rows in strongest_split(predictions).groupby("tap") if is_turn else ():
            yield subject.figure("errors", tap, unless_encoder(tap), plots.error_distribution, rows)
        if len(swept := swept_rows(subject.among(self.tables["probes"]))):
            answers = subject.rows("answers") if is_turn and "answers" in self.tables else pd.DataFrame()
            yield subject.figure("depth", "", "", plots.error_against_depth, swept, answers, self.measure)

    def _of_photos(self, subject: Subject, scores: pd.DataFrame) -> Iterator[Wanted]:
        measure, figure = self.measure, partial(subject.figure, "photos")
        rows = {name: subject.among(self.tables[name]) for name in BY_TARGET}
        if measure.kind == "angle":
            yield figure("scores", "the error, the cosine and the sine", photo_plots.scores, scores, measure)
            yield figure("angles", "error by angle", photo_plots.error_by_angle, rows["errors_by_angle"])
        else:
            yield figure("scores", "beside the controls", plots.beside_controls, main_rows(scores), measure)
        if (curves := rows["learning_curve"]).photos.nunique() > 1:
            yield figure(
                "learning", "learning curves", photo_plots.score_by_photos, curves, scores.chance.iloc[0], measure
            )
        if len(cells := where(rows["reading_map"], source="trained")):
            about = "the share of the true value that each part of the frame carries"
            yield figure("map", about, photo_plots.cell_map, cells)
        recipe = subject.contents.recipes[subject.set, subject.scale]
        for (model, tap), photos in main_rows(rows["photos"]).groupby(["model", "tap"]) if measure.is_turn else ():
            count = min(EXTREME_PHOTOS, len(photos) // 2)
            ends = (photos.nsmallest(count, "mae"), photos.nlargest(count, "mae"))
            names = {name.removeprefix("'") for end in ends for name in end.photo}
            shown = recipe.but(photos=[photo for photo in recipe.photos if photo.name.removeprefix("'") in names])
            suffix = f"extremes@{subject.contents.model_in_paths(model)}@{tap}"
            about = f"the best and worst photos for {tap_label(model, tap)}"
            yield figure(suffix, about, _best_and_worst, shown, ends)._replace(models=[model])


def _best_and_worst(recipe: Recipe, ends: Sequence[pd.DataFrame]) -> Figure:
    """Reads the pictures only now, so that the other figures can be drawn without them."""
    return photo_plots.best_and_worst(*(upright(recipe, end.photo, end.mae) for end in ends))
