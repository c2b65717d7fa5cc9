"""Draws the figures, and writes the page."""

from pathlib import Path

from orientprobe.analyses.sets import SetDescription
from orientprobe.files import write_text
from orientprobe.gather import TABLES
from orientprobe.job import run_job
from orientprobe.report.figures import draw_figures
from orientprobe.report.page import render_page
from orientprobe.storage.tables import read_table
from orientprobe.summary import Summary


def main(summary: Summary, results: Path) -> None:
    tables = {name: read_table(results / "tables" / f"{name}.tsv") for name in TABLES}
    described = [case.analyses["describe_set"]["pixels"] for case in summary.cases if not case.model]
    figures = draw_figures(tables, [SetDescription.load(results / path) for path in described], results / "figures")
    write_text(results / "report.html", render_page(tables, figures, summary.config.model_dump(mode="json")))


if __name__ == "__main__":
    run_job(main, Summary, output="report.html")
