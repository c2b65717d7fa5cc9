"""The interpolation check: can a probe read the angle from frames that were turned and turned back?"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

from orientprobe.analyses.base import PLACE, Analysis, Row, Source, Sources, paper_split
from orientprobe.config.study import ProbeSettings, Study
from orientprobe.config.taps import main_taps
from orientprobe.costs import probe_cost
from orientprobe.probing.bootstrap import compare
from orientprobe.probing.periodic import PeriodicErrors, periodic_errors
from orientprobe.specs import Role
from orientprobe.storage.embeddings import Embeddings
from orientprobe.storage.results import Result

# A quarter turn moves pixels without resampling them, so θ and θ + 90° leave the same traces.
# A probe for θ itself can fail for that reason alone, while one for θ modulo 90° succeeds.
PERIODS = (360, 90)


class Traces(Result):
    by_tap: dict[str, list[PeriodicErrors]]


class Resampling(Analysis):
    rule = "resampling"
    result = Traces
    tables = {"interpolation": f"{PLACE} tap source period mae chance difference ci_low ci_high verdict units"}
    settings: ProbeSettings
    pooling: str = "flat"

    @classmethod
    def plan(cls, source: Source, sources: Sources, config: Study) -> Self | None:
        if not source.place.turned_back:
            return None
        cost = probe_cost(source.recipe.frames, source.main_widths, len(PERIODS))
        return cls(features=source.stored, settings=paper_split(config.probe), pooling=source.pooling, cost=cost)

    def run(self, embeddings: Embeddings, results: Path) -> Traces:
        by_tap = {}
        for tap in main_taps(embeddings.taps):
            features = embeddings.pooled(tap, self.pooling)
            found = (periodic_errors(features, embeddings.labels, period, self.settings) for period in PERIODS)
            by_tap[tap] = list(filter(None, found))
        return Traces(by_tap=by_tap)

    @classmethod
    def rows(cls, place: Mapping[str, str], found: Mapping[Role, Traces], seed: int) -> Iterator[Row]:
        for role, traces in found.items():
            for tap, periods in traces.by_tap.items():
                for each in periods:
                    scores = {"period": each.period, "mae": each.errors.mean(), "chance": each.chance.mean()}
                    verdict = compare(each.errors, each.chance, each.units, "random", seed)
                    yield "interpolation", {**place, "tap": tap, "source": role, **scores, **verdict}
