"""Puts the findings, tables and figures into one self-contained page."""

import platform
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import NamedTuple

import pandas as pd
import yaml
from jinja2 import Environment, PackageLoader

from orientprobe.core.version import VERSION
from orientprobe.report.contents import Contents
from orientprobe.report.figures import Drawn
from orientprobe.report.main_tables import shown_table
from orientprobe.report.page_tables import PageTable, page_table
from orientprobe.report.parts import Finding, MainTable, Section
from orientprobe.report.rows import Tables
from orientprobe.report.terms import terms_in
from orientprobe.report.tested import what_was_tested
from orientprobe.stimuli.samples import SAMPLES

LIBRARIES = ("numpy", "scipy", "h5py", "pillow", "pandas", "matplotlib")
OPENING_LETTERS = 600  # the opening stops at the first finding that passes this


class _Filled(NamedTuple):
    section: Section
    tables: list[PageTable]
    figures: list[Drawn]


class _Menus:
    """Numbers the models and sets, so that the page's script can tell what each row and figure is about."""

    def __init__(self, tables: Tables) -> None:
        cases = pd.concat(tables[name][["model", "set"]] for name in ("provenance", "missing")).dropna()
        self.models = {name: number for number, name in enumerate(sorted(set(cases.model)))}
        self.sets = {name: number for number, name in enumerate(sorted({*cases.set, *tables["sets"].set}))}
        self.seen = [[self.models[model], self.sets[name]] for model, name in cases.drop_duplicates().to_numpy()]

    def about(self, item: Drawn | Finding) -> str:
        models = [self.models[name] for name in item.models if name in self.models]
        return str([models, [self.sets[name] for name in item.sets if name in self.sets]])


def opening(found: Iterable[Finding]) -> list[Finding]:
    """The first few, which the page and the terminal start with."""
    first: list[Finding] = []
    for each in found:
        if sum(len(finding.text) for finding in first) >= OPENING_LETTERS:
            break
        first.append(each)
    return first


def _fill(section: Section, figures: Iterable[Drawn]) -> _Filled:
    titled = section.tables.items() if isinstance(section.tables, Mapping) else (("", each) for each in section.tables)
    tables = [page_table(table, title) for title, table in titled if len(table)]
    return _Filled(section, tables, [figure for figure in figures if figure.section == section.key])


def _words(tables: Iterable[PageTable]) -> Iterator[str]:
    for table in tables:
        yield from table.columns
        places = [place for place, name in enumerate(table.columns) if name in ("tap", "pooling", "reader", "source")]
        yield from {row.cells[place] for row in table.rows for place in places}


def _provenance(table: pd.DataFrame) -> pd.DataFrame:
    """One row for all the stages that ran alike."""
    table = table.drop(columns=["set", "scale"]).drop_duplicates().dropna(axis="columns", how="all")
    alike = table.groupby([name for name in table if name != "stage"], dropna=False, sort=False)
    return alike.stage.agg(", ".join).reset_index()


def render_page(
    contents: Contents,
    findings: Sequence[Finding],
    main_tables: Sequence[MainTable],
    sections: Iterable[Section],
    figures: Sequence[Drawn],
) -> str:
    """The first of the main tables is shown, and each is in latex/."""
    tables, config = contents.tables, contents.config.model_dump(mode="json", exclude_none=True)
    filled = [_fill(section, figures) for section in sections]
    shown = [each for each in filled if each.tables or each.figures]
    main_table = page_table(shown_table(main_tables[0].rows), main_tables[0].title)
    words = [*(each.text for each in findings), *(each.section.caption for each in shown)]
    words += _words([main_table, *(table for each in shown for table in each.tables)])
    used = sorted(set(re.findall(r"sample:(\w+)", str(config["sets"]))) & SAMPLES.keys())
    environment = Environment(loader=PackageLoader("orientprobe.report", "."), autoescape=True, trim_blocks=True)
    return environment.get_template("page.html").render(
        tested=what_was_tested(contents),
        opening=(first := opening(findings)),
        further=findings[len(first) :],
        overviews=[figure for figure in figures if figure.section == "overview"],
        main_table=main_table,
        latex=[table.name for table in main_tables],
        terms=terms_in(" ".join(words)),
        missing=page_table(tables["missing"]),
        menus=_Menus(tables),
        sections=shown,
        keys={each.section.key for each in shown},
        absent=[
            each.section.if_empty for each in filled if not (each.tables or each.figures) and each.section.if_empty
        ],
        notes=contents.notes,
        provenance=page_table(_provenance(tables["provenance"])),
        config=config,
        config_text=yaml.safe_dump(config, allow_unicode=True, default_flow_style=None, width=100),
        versions={"orientprobe": VERSION, "python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
        credits={name: SAMPLES[name][2] for name in used},
    )
