"""Each set's size, and its held-out arcs."""

from collections.abc import Iterator

from orientprobe.jobs.case import CaseResults, Row, StageTables
from orientprobe.stages.pixels.spec import SetDescription

COLUMNS = {
    "sets": "set scale kind condition photos frames width height period ambiguous_frames groups",
    "arcs": "set scale split fold start stop n_test",
}


def rows(case: CaseResults) -> Iterator[Row]:
    for described in case.by_role("describe_set", SetDescription).values():
        yield "sets", {**case.place, **dict(described)}
        for arc in described.arcs:
            yield "arcs", {**case.place, **dict(arc)}


TABLES = StageTables(COLUMNS, rows)
