"""How the report speaks of a target, and that target's rows of the tables."""

import math
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from orientprobe.config.sets import TURN
from orientprobe.report.rows import Tables, filled, where
from orientprobe.report.wording import degrees, error_cell

BY_TARGET = ("probes", "comparisons", "errors_by_angle", "learning_curve", "reading_map", "photos")


@dataclass(frozen=True)
class Measure:
    target: str = TURN
    kind: str = "angle"

    @property
    def is_turn(self) -> bool:
        return self == ANGLE

    @property
    def is_accuracy(self) -> bool:
        return self.kind == "category"

    @property
    def name(self) -> str:
        return "accuracy" if self.is_accuracy else "mean error"

    @property
    def on_axis(self) -> str:
        return self.name + (" (°)" if self.kind == "angle" else "")

    @property
    def in_full(self) -> str:
        return self.name if self.is_turn else f"{self.name} on '{self.target}'"

    def show(self, values: Sequence[float]) -> str:
        """One value, or the range of several."""
        if self.kind == "angle":
            return degrees(values)
        return " to ".join(dict.fromkeys(map(self.cell, (min(values), max(values)))))

    def signed(self, value: float) -> str:
        size = self.show([abs(value)])
        return f"−{size}" if value < 0 and size.strip("0.°") else size

    def cell(self, value: float) -> str:
        if self.kind == "angle" or pd.isna(value):
            return error_cell(value)
        places = 2 if self.is_accuracy or not value else max(0, 2 - math.floor(math.log10(abs(value))))
        return f"{value:,.{places}f}"

    def error_of(self, score: pd.Series) -> pd.Series:
        return 1 - score if self.is_accuracy else score

    def beats_guessing(self, probes: pd.DataFrame) -> pd.Series:
        """As scored, with no test. A probe that does not is never called better than anything."""
        return self.error_of(probes.score) < self.error_of(probes.chance)

    def rows(self, tables: Tables) -> Tables:
        """With this target's rows alone, and its accuracy or its mean error as `score`."""
        probes = _named(tables["probes"], self.target)
        sets = probes.set[filled(probes, kind="angle").kind == self.kind].unique()
        found = {name: (rows := _named(tables[name], self.target))[rows.set.isin(sets)] for name in BY_TARGET}
        score = "accuracy" if self.is_accuracy else "mae"
        found |= {name: rows.assign(score=rows[score]) for name, rows in found.items() if score in rows}
        return ChainMap(found, tables)  # type: ignore[arg-type]


ANGLE = Measure()


def _named(table: pd.DataFrame, target: str) -> pd.DataFrame:
    return where(filled(table, target=TURN), target=target)  # an earlier release's tables have no other


def measures(tables: Tables) -> Iterator[Measure]:
    """The angle's comes first, even if no set has it."""
    named = tables["probes"][["target", "kind"]].dropna().drop_duplicates()
    return iter(dict.fromkeys([ANGLE, *(Measure(*row) for row in named.to_numpy())]))
