"""One part of the page."""

from typing import NamedTuple

import pandas as pd


class Section(NamedTuple):
    key: str
    short: str
    question: str
    caption: str
    files: str  # the names of its TSV files
    tables: list[pd.DataFrame]
    if_empty: str = ""  # how to get this section
