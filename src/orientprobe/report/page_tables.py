"""A table as the page shows it."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from orientprobe.report.contents import MODEL_COLUMNS, SET_COLUMNS
from orientprobe.report.main_tables import NAMES
from orientprobe.report.rows import in_order_of_scale, short_tap
from orientprobe.storage.tables import as_written

MOST_ROWS = 2000  # its TSV has them all
LETTER_EMS = 0.68  # in the widest of the usual fonts
TEXT_LETTERS = 8  # to which page.css lets a column of text shrink in print
_INTERVAL = re.compile(r"(?<=\d) to (?=-?[\d.,]+\)$)")


class PageRow(NamedTuple):
    cells: Sequence[str]
    models: Sequence[str]  # that it is about
    sets: Sequence[str]


class PageTable(NamedTuple):
    title: str
    columns: Sequence[str]
    is_text: Sequence[bool]  # for each column
    rows: Sequence[PageRow]
    total: int  # of rows, with those left out

    @property
    def least_ems(self) -> int:
        """Its width with every cell wrapped, from which print takes the size of its type."""
        letters = 0
        for place, name in enumerate(self.columns):
            words = (word for row in self.rows for word in row.cells[place].split(" "))
            longest = TEXT_LETTERS if self.is_text[place] else max(map(len, words), default=0)
            letters += max(longest, *map(len, re.split("(?<=_)| ", name))) + 1
        return round(letters * LETTER_EMS)


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        form = "z,.0f" if value.is_integer() else ".2f" if abs(value) >= 0.1 else ".2g"
        return format(value, form).replace("-", "−")  # at which no line breaks
    return f"{value:,}" if isinstance(value, int) else _INTERVAL.sub("\xa0to\xa0", as_written(str(value)))


def _is_text(column: pd.Series) -> bool:
    is_numbers = pd.api.types.is_numeric_dtype(column) or column.dropna().astype(str).str.match(r"-?\d|$").all()
    return column.name != "scale" and (column.name in (*NAMES, "text", "prompt", "revision") or not is_numbers)


def _first_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Of each model on each set, so that none seems to have no rows."""
    if len(table) > MOST_ROWS and (keys := [name for name in ("model", "set") if name in table]):
        cases = table.groupby(keys, dropna=False)
        return cases.head(max(1, MOST_ROWS // cases.ngroups))
    return table.head(MOST_ROWS)


def page_table(table: pd.DataFrame, title: str = "") -> PageTable:
    shown = _first_rows(in_order_of_scale(table.dropna(axis="columns", how="all")))
    shown = shown.assign(tap=shown.tap.map(short_tap, na_action="ignore")) if "tap" in shown else shown
    if "scale" in shown and (shown.scale == "1").all():
        shown = shown.drop(columns="scale")
    set_columns = SET_COLUMNS if "train" in shown else ["set"]
    rows = [
        PageRow(
            list(map(_cell, row.values())),
            [row[name] for name in MODEL_COLUMNS if name in row],
            [row[name] for name in set_columns if name in row],
        )
        for row in shown.to_dict("records")
    ]
    return PageTable(title, list(shown), [_is_text(shown[name]) for name in shown], rows, len(table))
