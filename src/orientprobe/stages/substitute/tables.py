"""The curves, the features that they needed, and the refits."""

from collections.abc import Iterator

import numpy as np

from orientprobe.core.angles import wrap
from orientprobe.jobs.analysis import tap_for
from orientprobe.jobs.case import PLACE, CaseResults, Row, StageTables
from orientprobe.stages.substitute.spec import Substituted

COLUMNS = {
    "substitution": f"{PLACE} tap source order anchor target n predicted ratio",
    "features_needed": f"{PLACE} tap source order anchor target needed share features varying",
    "refit": f"{PLACE} tap source order k mae",
}


def rows(case: CaseResults) -> Iterator[Row]:
    place, found = case.place, case.by_role("substitute", Substituted)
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


TABLES = StageTables(COLUMNS, rows)
