"""Writes the study's tables, and points the documented names at the current files."""

from pathlib import Path

from orientprobe.core.running import run_job
from orientprobe.storage.tables import write_tables
from orientprobe.study.links import point_at_current_files
from orientprobe.study.summary import Summary
from orientprobe.study.tables import TABLE_COLUMNS, study_rows


def main(summary: Summary, results: Path) -> None:
    write_tables(results / "tables", TABLE_COLUMNS, study_rows(summary, results))
    point_at_current_files(summary, results)


if __name__ == "__main__":
    run_job(main, [Summary], output="tables")
