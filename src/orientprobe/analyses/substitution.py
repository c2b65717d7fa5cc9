"""Feature substitution (the paper's section 5), and probes refitted on few features."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import numpy as np

from orientprobe.analyses.base import PLACE, Analysis, Row, Source, Sources, paper_split, tap_for
from orientprobe.analyses.probe import probe_path
from orientprobe.analyses.probe_tables import Probed
from orientprobe.config.study import ProbeSettings, Study
from orientprobe.config.taps import main_taps
from orientprobe.core.angles import wrap
from orientprobe.core.errors import StudyError
from orientprobe.core.keys import Unkeyed
from orientprobe.costs import analysis_cost
from orientprobe.probing.probe import primal_weights
from orientprobe.probing.splits import random_fold, random_test_rows, substitution_frames
from orientprobe.probing.substitution import Refit, SubstitutionCurve, refit_errors, substitution_curves
from orientprobe.specs import Role
from orientprobe.storage.embeddings import Embeddings
from orientprobe.storage.results import Result


class TapSubstituted(Result):
    features: int
    varying: int
    curves: list[SubstitutionCurve]
    refits: list[Refit]


class Substituted(Result):
    anchor: float
    by_tap: dict[str, TapSubstituted]


class Substitute(Analysis):
    rule = "substitute"
    result = Substituted
    tables = {
        "substitution": f"{PLACE} tap source order anchor target n predicted ratio",
        "features_needed": f"{PLACE} tap source order anchor target needed share features varying",
        "refit": f"{PLACE} tap source order k mae",
    }
    settings: ProbeSettings
    seed: int
    anchor_row: int
    target_rows: list[int]
    probes: Unkeyed[str]

    @property
    def borrowed(self) -> str:
        return self.probes

    @classmethod
    def plan(cls, source: Source, sources: Sources, config: Study) -> Self | None:
        asked = config.sets[source.place.set].substitution
        if source.place.turned_back or not (asked and source.protocol.substitution):
            return None
        labels = source.recipe.labels()
        try:
            test = random_test_rows(labels.angle, config.probe)
            anchor, targets = substitution_frames(labels.angle, labels.photo, test, asked)
        except StudyError as error:
            raise StudyError(f"sets.{source.place.set}.substitution: {error}") from None
        return cls(
            features=source.stored,
            settings=paper_split(config.probe),
            seed=config.seed,
            anchor_row=anchor,
            target_rows=targets,
            probes=probe_path(source, sources, config),
            cost=analysis_cost(source.recipe.frames, source.main_widths, 2, held_bytes=250),
        )

    def run(self, embeddings: Embeddings, results: Path) -> Substituted:
        angle, by_tap = embeddings.labels.angle, {}
        fold = random_fold(angle, embeddings.labels.photo, self.settings)
        probed = Probed.load(results / self.probes)
        for tap in main_taps(embeddings.taps):
            features = embeddings.features[tap]
            weights = primal_weights(features, probed.solved(tap, [fold])[0])
            targets = {angle[row]: features[row] for row in self.target_rows}
            by_tap[tap] = TapSubstituted(
                features=features.shape[1],
                varying=int(np.count_nonzero(weights.scale)),
                curves=substitution_curves(weights, features[self.anchor_row], targets, self.seed),
                refits=list(refit_errors(features, angle, fold, weights, self.seed)),
            )
        return Substituted(anchor=angle[self.anchor_row], by_tap=by_tap)

    @classmethod
    def rows(cls, place: Mapping[str, str], found: Mapping[Role, Substituted], seed: int) -> Iterator[Row]:
        for role, result in found.items():
            for tap in found["trained"].by_tap:
                each = result.by_tap[tap_for(role, tap)]
                where = {**place, "tap": tap, "source": role, "anchor": result.anchor}
                for curve in each.curves:
                    ratio = np.abs(wrap(curve.predicted - result.anchor) / wrap(curve.target - result.anchor))
                    yield "substitution", {**where, **dict(curve), "ratio": ratio}
                    needed = curve.model_dump(exclude={"n", "predicted"})
                    yield "features_needed", {**where, **needed, "features": each.features, "varying": each.varying}
                for refit in each.refits:
                    yield "refit", {**where, **dict(refit)}
