"""Draws the figures, and writes the page."""

from pathlib import Path

from orientprobe.files import write_text
from orientprobe.gather import TABLES
from orientprobe.job import load_spec, run_job
from orientprobe.model_specs import Pixels
from orientprobe.report.figures import draw_figures
from orientprobe.report.page import render_page
from orientprobe.report.style import read_tables
from orientprobe.study.shares import joined
from orientprobe.summary import Summary


def main(summary: Summary, results: Path) -> None:
    tables = read_tables(results / "tables", TABLES)
    recipes = {}
    for case in (case for case in summary.cases if not case.model):
        shares = [load_spec(results, key, {Pixels.rule: Pixels}).recipe for key in case.shares]
        recipes[case.set, case.scale] = joined(shares)
    figures = draw_figures(tables, recipes, results / "figures")
    write_text(results / "report.html", render_page(tables, figures, summary.config.model_dump(mode="json")))


if __name__ == "__main__":
    run_job(main, Summary, output="report.html")
