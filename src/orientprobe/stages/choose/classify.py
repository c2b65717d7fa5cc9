"""The probe that makes the same choice as a model is asked to, on held-out photos."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from orientprobe.config.study import ProbeSettings
from orientprobe.core.angles import on_circle
from orientprobe.jobs.analysis import Analysis
from orientprobe.jobs.costs import probe_cost
from orientprobe.jobs.plan import Plan
from orientprobe.jobs.source import Source
from orientprobe.probing.columns import Columns
from orientprobe.probing.solve import fit_columns
from orientprobe.probing.splits import Fold, numbered, photo_folds
from orientprobe.probing.targets import Category
from orientprobe.stages.choose.result import Classified
from orientprobe.storage.embeddings import Embeddings


def held_out_scores(features: Any, classes: np.ndarray, folds: Sequence[Fold], seed: int) -> np.ndarray:
    """[frames, classes], each frame's from the fold that tests it. The largest is the probe's choice."""
    columns = Columns([Category(classes, np.arange(classes.max() + 1))], shuffles=0)
    scores = np.full((len(classes), columns.count), np.nan)
    for fitted in fit_columns(features, columns, folds, seed):
        scores[fitted.fold.test] = fitted.predicted
    return scores


class Classify(Analysis):
    rule = "classify"
    settings: ProbeSettings
    poolings: list[str]
    many_photos: bool
    seed: int
    groups: dict[str, str] = {}

    @classmethod
    def for_source(cls, source: Source, plan: Plan) -> Self | None:
        place, protocol = source.place, source.protocol
        models = [model for name, model in plan.config.models.items() if place.model in ("", name)]
        if place.turned_back or not any(place.set in model.choose for model in models):
            return None
        poolings = protocol.poolings if place.model else [source.pooling]
        widths = [source.width(tap, pooling) for tap in source.shapes for pooling in poolings]
        return cls(
            features=source.stored,
            settings=ProbeSettings(seed=protocol.seed, photo_folds=protocol.photo_folds),
            poolings=poolings,
            many_photos=protocol.many_photos,
            seed=plan.config.seed,
            groups=source.recipe.groups(),
            cost=probe_cost(source.recipe.frames, widths, protocol.photo_folds, protocol.many_photos),
        )

    def analyse(self, embeddings: Embeddings, results: Path) -> Classified:
        angle = on_circle(embeddings.labels.angle)
        numbering = numbered(embeddings.labels.photo, self.groups)
        folds = photo_folds(angle, numbering.group, self.settings, self.many_photos)
        classes = np.unique(angle).searchsorted(angle)
        scores, tests_every_frame = {}, sum(len(fold.test) for fold in folds) == len(angle)
        for tap in embeddings.taps if tests_every_frame else ():
            scores[tap] = {
                pooling: held_out_scores(embeddings.pooled(tap, pooling), classes, folds, self.seed)
                for pooling in (self.poolings[-1:] if embeddings.pools_alike(tap) else self.poolings)
            }
        return Classified(
            angle=angle, photo=numbering.photo, group=numbering.group, photo_names=numbering.photo_names, scores=scores
        )
