"""What a stage gives the report. Of parts with a `rank`, those with the lowest come first."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from orientprobe.config.study import Study
from orientprobe.report.contents import Contents
from orientprobe.report.rows import Tables, set_label, where


class Finding(NamedTuple):
    rank: int
    section: str  # that it sums up
    text: str
    models: Sequence[str] = ()  # that it is about. With none, it is about all
    sets: Sequence[str] = ()

    def about(self, rows: pd.DataFrame) -> "Finding":
        return self._replace(models=list(rows.model.unique()), sets=list(rows.set.unique()))


class MainTable(NamedTuple):
    """For the top of the page, and as LaTeX."""

    rank: int
    name: str
    rows: list[dict[str, str]]
    title: str = ""


class Section(NamedTuple):
    rank: int
    key: str
    short: str
    question: str
    caption: str
    files: str  # the names of its TSV files
    tables: Sequence[pd.DataFrame] | Mapping[str, pd.DataFrame]  # several go by their titles
    if_empty: str = ""  # how to get this section


class Wanted(NamedTuple):
    section: str
    name: str
    title: str
    draw: Callable[[], Figure]
    models: Sequence[str]  # that it shows
    sets: Sequence[str]


def _nothing(*_: object) -> tuple[()]:
    return ()


@dataclass(frozen=True)
class StageReport:
    """A stage's report.py has one, named REPORT."""

    sections: Callable[[Tables, Study], Iterable[Section]]
    figures: Callable[[Contents], Iterable[Wanted]] = _nothing
    # `findings` is given the number of tests that all stages count, by which it widens each `Lead`.
    count_tests: Callable[[Tables], int] = lambda tables: 0
    findings: Callable[[Tables, int], Iterable[Finding]] = _nothing
    main_tables: Callable[[Tables], Iterable[MainTable]] = _nothing
    overviews: Callable[[Contents], Iterable[Wanted]] = _nothing  # those of the last stage with any open the report


class Subject(NamedTuple):
    """A set at one scale, or one model on it."""

    contents: Contents
    set: str
    scale: str
    model: str = ""

    def rows(self, table: str, **values: str) -> pd.DataFrame:
        return where(self.among(self.contents.tables[table]), **values)

    def among(self, rows: pd.DataFrame) -> pd.DataFrame:
        return where(rows, set=self.set, scale=self.scale, **{"model": self.model} if self.model else {})

    def figure(self, section: str, suffix: str, about: str, draw: Callable[..., Figure], *given: Any) -> Wanted:
        model = self.model and self.contents.model_in_paths(self.model)
        name = "@".join(filter(None, [model, self.contents.set_in_paths(self.set), self.scale, suffix]))
        title = " on ".join(filter(None, [self.model, set_label(self.set, self.scale)])) + (about and f": {about}")
        models = [self.model] if self.model else list(given[0].model.unique()) if hasattr(given[0], "model") else []
        return Wanted(section, name, title, partial(draw, *given), models, [self.set])


def each_set(contents: Contents) -> Iterator[Subject]:
    return (Subject(contents, name, scale) for name, scale in contents.recipes)


def each_model_on_a_set(contents: Contents) -> Iterator[Subject]:
    return (
        subject._replace(model=model)
        for subject in each_set(contents)
        for model in subject.rows("provenance").model.unique()
    )


def overview(title: str, draw: Callable[..., Figure], rows: pd.DataFrame, *given: Any) -> Wanted:
    models, sets = list(rows.model.unique()), list(rows.set.unique())
    return Wanted("overview", "overview", title, partial(draw, rows, *given), models, sets)
