"""Draws the figures, and writes the page and the LaTeX tables."""

import textwrap
from pathlib import Path

from orientprobe.core.files import write_text
from orientprobe.job import run_job
from orientprobe.report.contents import Contents
from orientprobe.report.figures import draw_figures
from orientprobe.report.findings import findings, opening
from orientprobe.report.main_tables import write_latex
from orientprobe.report.page import render_page
from orientprobe.summary import Summary


def main(summary: Summary, results: Path) -> None:
    contents = Contents.of(summary, results)
    figures = draw_figures(contents, results / "figures")
    write_latex(contents.tables, results / "latex")
    paragraphs = [textwrap.fill(text, 100) for _, text in opening(findings(contents.tables))]
    if summary.missing:
        paragraphs.insert(0, f"This study is not finished: {len(summary.missing)} results are missing.")
    write_text(results / "findings.txt", "\n\n".join(paragraphs) + "\n")
    write_text(results / "report.html", render_page(contents, figures))


if __name__ == "__main__":
    run_job(main, Summary, output="report.html")
