"""Which probes are fitted, and what that takes."""

from pathlib import Path
from typing import Self

from orientprobe.jobs.analysis import Analysis
from orientprobe.jobs.costs import probe_cost
from orientprobe.jobs.plan import Plan, Stage
from orientprobe.jobs.source import Source
from orientprobe.probing.protocol import Protocol
from orientprobe.stages.probe.run import probe
from orientprobe.storage.embeddings import Embeddings
from orientprobe.storage.results import Result


class ProbeAnalysis(Analysis):
    rule = "probe"
    version = 2
    settings: Protocol
    seed: int
    period: int | None
    groups: dict[str, str] = {}

    @classmethod
    def for_source(cls, source: Source, plan: Plan) -> Self | None:
        if source.place.turned_back:
            return None
        recipe, settings = source.recipe, source.protocol
        folds = settings.by_angle + 7 * len(settings.arcs) + min(len(recipe.photos), settings.photo_folds)
        widths = [source.width(tap, pooling) for tap in source.shapes for pooling in settings.poolings]
        return cls(
            features=source.stored,
            settings=settings,
            seed=plan.config.seed,
            period=recipe.period,
            groups=recipe.groups(),
            cost=probe_cost(recipe.frames, widths, folds, settings.many_photos, settings.shuffles),
        )

    def analyse(self, embeddings: Embeddings, results: Path) -> Result:
        return probe(embeddings, self.settings, self.groups, self.period, self.seed)


def probe_path(source: Source, plan: Plan) -> str:
    """Of the result with this source's fitted probes. Any such result gives the same, so it need be in no key."""
    return plan.at[ProbeAnalysis.rule, source.place][0].path


STAGE = Stage(order=30, jobs=[ProbeAnalysis], plan=ProbeAnalysis.add_to)
