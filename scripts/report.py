"""Draws the figures, and writes the page."""

import json
from pathlib import Path

from orientprobe.files import atomic
from orientprobe.planning.job import Job
from orientprobe.planning.records import run_job
from orientprobe.report.figures import draw_figures
from orientprobe.report.page import render_page
from orientprobe.tables.tsv import read_table


def main(job: Job) -> None:
    tables = {Path(path).stem: read_table(path) for path in job.inputs}
    figures = draw_figures(tables, job.arguments["sets"], Path(job.outputs[1]))
    with atomic(job.output) as partial:
        partial.write_text(render_page(tables, figures, json.loads(job.arguments["config"])), encoding="utf-8")


if __name__ == "__main__":
    run_job(main)
