"""Puts the findings, tables and figures into one self-contained page."""

import platform
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import pandas as pd
import yaml
from jinja2 import Environment, PackageLoader

import orientprobe
from orientprobe.report.figures import Drawn
from orientprobe.report.findings import findings
from orientprobe.report.sections import CONTROLS, sections
from orientprobe.report.style import Tables, short_tap
from orientprobe.stimuli.samples import SAMPLES

LIBRARIES = ("numpy", "scipy", "h5py", "pillow", "pandas", "matplotlib")
MOST_ROWS = 2000  # of a table on the page; its TSV has them all


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if value.is_integer() else f"{value:.2f}" if abs(value) >= 0.1 else f"{value:.2g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _table(table: pd.DataFrame) -> dict[str, Any]:
    table = table.dropna(axis="columns", how="all")
    table = table.assign(tap=table.tap.map(short_tap, na_action="ignore")) if "tap" in table else table
    textual = [
        not (pd.api.types.is_numeric_dtype(table[name]) or name in (*CONTROLS, "scale") or name.startswith("published"))
        for name in table
    ]
    rows = [list(map(_cell, row)) for row in table.head(MOST_ROWS).itertuples(index=False)]
    return {"columns": list(table), "textual": textual, "rows": rows, "total": len(table)}


def render_page(tables: Tables, figures: Sequence[Drawn], config: Mapping[str, Any]) -> str:
    shown, absent = [], []
    for section in sections(tables, config["compare_with_paper"]):
        filled = [_table(table) for table in section.tables if len(table)]
        own = [figure for figure in figures if figure.section == section.key]
        if filled or own:
            shown.append(section._asdict() | {"tables": filled, "figures": own})
        elif section.if_empty:
            absent.append(section.if_empty)
    config_text = yaml.safe_dump(dict(config), allow_unicode=True, default_flow_style=None, width=100)
    used = sorted(set(re.findall(r"sample:(\w+)", str(config["sets"]))) & SAMPLES.keys())
    environment = Environment(loader=PackageLoader("orientprobe.report", "."), autoescape=True, trim_blocks=True)
    return environment.get_template("page.html").render(
        findings=list(findings(tables)),
        missing=_table(tables["missing"]),
        overview=figures[0],
        sections=shown,
        absent=absent,
        provenance=_table(tables["provenance"].drop(columns=["set", "scale"]).drop_duplicates()),
        config=config,
        config_text=config_text,
        versions={"orientprobe": orientprobe.__version__, "python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
        credits={name: SAMPLES[name][2] for name in used},
    )
