"""A set's probes, fitted on all its frames, and how well they do on held-out photos."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from orientprobe.config.limits import MANY_PHOTOS, MIN_ANGLES
from orientprobe.config.sets import TURN
from orientprobe.config.study import Study
from orientprobe.core.angles import covered_arc, on_circle
from orientprobe.probing.bootstrap import split_estimate
from orientprobe.probing.columns import Columns, Span
from orientprobe.probing.predictor import Predictor
from orientprobe.probing.solve import fit_columns
from orientprobe.probing.splits import Fold, codes, numbered, photo_folds
from orientprobe.probing.targets import Angle, Category, Target, target_of
from orientprobe.report.wording import listed
from orientprobe.stages.probe.measures import Measure
from orientprobe.stages.probe.scoring import score_columns
from orientprobe.stimuli.recipe import Recipe


def _turn(angle: np.ndarray) -> Target:
    """Among a few angles, such as quarter turns, the probe chooses, as it does beside a model's answer."""
    classes, places = np.unique(on_circle(angle), return_inverse=True)
    return Category(places, classes, TURN) if len(classes) < MIN_ANGLES else Angle(angle)


class SetProbes:
    def __init__(self, features: Any, recipe: Recipe, config: Study, untested_photos: Sequence[str]) -> None:
        labels, self.seed = recipe.labels(), config.seed
        self.angle, self.group = labels.angle, numbered(labels.photo, recipe.groups()).group
        self.is_tested = ~np.isin(labels.photo, untested_photos)
        targets = [*([_turn(self.angle)] if recipe.is_turned else []), *map(target_of, recipe.target_labels())]
        columns, rows = Columns(targets, shuffles=0), np.arange(len(self.angle))
        many = len(recipe.photos) >= MANY_PHOTOS
        left_out = self.group if self.group.any() else codes(on_circle(self.angle))  # in turn, to choose alpha
        folds = photo_folds(self.angle, self.group, config.probe, many)
        folds.append(Fold("all", rows, rows[:0], left_out, many_photos=many))
        *self.held_out, on_all = fit_columns(features, columns, folds, self.seed)
        self.spans, self.predictor = columns.spans, Predictor.of(on_all, features)

    def labels(self, features: Any) -> dict[str, np.ndarray]:
        """By target."""
        columns, found = self.predictor.columns(features), {}
        for span in self.spans:
            target, decoded = span.target, span.target.decode(columns[:, span.decoded])
            decoded = decoded.round(2) % 360 if isinstance(target, Angle) else decoded
            found[target.name] = target.classes[decoded] if isinstance(target, Category) else decoded
        return found

    def expectations(self) -> Iterator[str]:
        for span in self.spans:
            limit = self._angles_known(span.target) if span.target.name == TURN else ""
            yield f"{span.target.name}: {self._score(span)}{limit}"

    def _angles_known(self, target: Target) -> str:
        if isinstance(target, Category):
            return f" It knows only {listed([f'{each:g}°' for each in target.classes])}."
        start, span = covered_arc(target.labels)
        return "" if span == 360 else f" It has seen only angles from {start:g}° to {start + span:g}°."

    def _score(self, span: Span) -> str:
        target, errors = span.target, np.full(len(self.group), np.nan)
        for each in self.held_out:
            errors[each.fold.test] = np.abs(target.errors(each.labels(span), each.fold.test))
        if not (tested := self.is_tested & ~np.isnan(errors)).any():
            return (
                "no photo of this set can be held out, so the error on other photos is unknown. Expect no more than "
                "guessing gives."
            )
        measure, guessing = Measure(target.name, target.kind), target.chance_errors()[tested].mean()
        found = split_estimate(errors[tested], self.group[tested], "photo", self.seed)
        score, low, high = (measure.show([each]) for each in score_columns(found, target).values())
        interval = "" if np.isnan(found.error) else f" ({low} to {high})"
        chance = measure.show([1 - guessing if measure.is_accuracy else guessing])
        warning = "" if found.high < guessing else " The probe is not shown to do better than that."
        return (
            f"on this set's held-out photos, the {measure.name} is {score}{interval}, where guessing gives {chance}."
            f"{warning}"
        )
