"""Gathers the results of all jobs into the study's tables, and points the documented names at the current files."""

from pathlib import Path

from orientprobe.gather import TABLES, study_rows
from orientprobe.job import run_job
from orientprobe.storage.tables import write_tables
from orientprobe.summary import Summary, point_at


def main(summary: Summary, results: Path) -> None:
    write_tables(results / "tables", TABLES, study_rows(summary, results))
    for name, target in summary.links.items():
        if (results / target).exists():
            point_at(results / name, results / target)


if __name__ == "__main__":
    run_job(main, Summary, output="tables")
