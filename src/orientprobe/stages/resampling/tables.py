"""Each probe beside chance."""

from collections.abc import Iterator

from orientprobe.jobs.case import PLACE, CaseResults, Row, StageTables
from orientprobe.probing.bootstrap import compare
from orientprobe.stages.resampling.spec import ResamplingErrors

COLUMNS = {"interpolation": f"{PLACE} tap source period mae chance difference ci_low ci_high verdict units"}


def rows(case: CaseResults) -> Iterator[Row]:
    place, found = case.place, case.by_role("resampling", ResamplingErrors)
    for role, result in found.items():
        for tap, periods in result.by_tap.items():
            for each in periods:
                scores = {"period": each.period, "mae": each.errors.mean(), "chance": each.chance.mean()}
                verdict = compare(each.errors, each.chance, each.units, "random", case.seed)
                yield "interpolation", {**place, "tap": tap, "source": role, **scores, **verdict}


TABLES = StageTables(COLUMNS, rows)
