"""Probes for the angle, and for the angle modulo 90°, on frames that were turned back."""

from pathlib import Path
from typing import Self

from orientprobe.config.study import ProbeSettings
from orientprobe.config.taps import main_taps
from orientprobe.jobs.analysis import Analysis, paper_split
from orientprobe.jobs.costs import probe_cost
from orientprobe.jobs.plan import Plan, Stage
from orientprobe.jobs.source import Source
from orientprobe.probing.periodic import PeriodicErrors, periodic_errors
from orientprobe.storage.embeddings import Embeddings
from orientprobe.storage.results import Result

# A quarter turn moves pixels without resampling them, so θ and θ + 90° leave the same traces.
# A probe for θ itself can fail for that reason alone, while one for θ modulo 90° succeeds.
PERIODS = (360, 90)


class ResamplingErrors(Result):
    by_tap: dict[str, list[PeriodicErrors]]


class Resampling(Analysis):
    rule = "resampling"
    settings: ProbeSettings
    pooling: str = "flat"

    @classmethod
    def for_source(cls, source: Source, plan: Plan) -> Self | None:
        if not source.place.turned_back:
            return None
        cost = probe_cost(source.recipe.frames, source.main_widths, len(PERIODS))
        return cls(features=source.stored, settings=paper_split(plan.config.probe), pooling=source.pooling, cost=cost)

    def analyse(self, embeddings: Embeddings, results: Path) -> ResamplingErrors:
        by_tap = {}
        for tap in main_taps(embeddings.taps):
            features = embeddings.pooled(tap, self.pooling)
            found = (periodic_errors(features, embeddings.labels, period, self.settings) for period in PERIODS)
            by_tap[tap] = list(filter(None, found))
        return ResamplingErrors(by_tap=by_tap)


STAGE = Stage(order=33, jobs=[Resampling], plan=Resampling.add_to)
