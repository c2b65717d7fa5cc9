"""Gathers every stage's part of the report."""

import textwrap
from itertools import islice
from operator import attrgetter
from pathlib import Path

from orientprobe.config.study import Study
from orientprobe.core.files import write_text
from orientprobe.report.contents import Contents, ShownTables, display_names
from orientprobe.report.figures import draw_figures
from orientprobe.report.main_tables import write_latex
from orientprobe.report.page import opening, render_page
from orientprobe.report.parts import Finding, MainTable, Section, Wanted
from orientprobe.report.rows import Tables
from orientprobe.stages import all_reports
from orientprobe.study.summary import Summary
from orientprobe.study.tables import TABLE_COLUMNS

BY_RANK = attrgetter("rank")
OVERVIEWS = 2  # figures that open the report


def contents_of(summary: Summary, results: Path) -> Contents:
    config, shown = summary.config, display_names(summary.config.sets)
    recipes = {
        (shown[case.set], case.scale): summary.recipe(results, case.set, case.scale)
        for case in summary.cases
        if not case.model
    }
    return Contents(config, ShownTables(results / "tables", TABLE_COLUMNS, config), recipes, summary.notes)


def all_findings(tables: Tables) -> list[Finding]:
    """Strongest evidence first. Which of them open the report depends on the results, so all tests count."""
    tests = sum(stage.count_tests(tables) for stage in all_reports())
    return sorted((each for stage in all_reports() for each in stage.findings(tables, tests)), key=BY_RANK)


def all_sections(tables: Tables, config: Study) -> list[Section]:
    prompts = Section(
        69,
        "prompts",
        "Prompts",
        "What were the models asked?",
        "A closed question is put with its options in each order. Under the stage 'extract' stands the prompt that "
        "taps in the language model were read with.",
        "prompts",
        [tables["prompts"]],
    )
    of_stages = (each for stage in all_reports() for each in stage.sections(tables, config))
    return sorted([*of_stages, prompts], key=BY_RANK)


def all_main_tables(tables: Tables) -> list[MainTable]:
    return sorted((each for stage in all_reports() for each in stage.main_tables(tables) if each.rows), key=BY_RANK)


def all_figures(contents: Contents) -> list[Wanted]:
    overviews = (list(islice(stage.overviews(contents), OVERVIEWS)) for stage in reversed(all_reports()))
    first, *others = next(filter(None, overviews))
    others = [each._replace(name=f"{each.name}-{number}") for number, each in enumerate(others, start=2)]
    return [first, *others, *(each for stage in all_reports() for each in stage.figures(contents))]


def write_report(summary: Summary, results: Path) -> None:
    contents = contents_of(summary, results)
    findings, main_tables = all_findings(contents.tables), all_main_tables(contents.tables)
    figures = draw_figures(all_figures(contents), results / "figures")
    write_latex(main_tables, results / "latex")
    paragraphs = [textwrap.fill(finding.text, 100) for finding in opening(findings)]
    if summary.missing:
        paragraphs.insert(0, f"This study is not finished: {len(summary.missing)} results are missing.")
    write_text(results / "findings.txt", "\n\n".join(paragraphs) + "\n")
    sections = all_sections(contents.tables, summary.config)
    write_text(results / "report.html", render_page(contents, findings, main_tables, sections, figures))
