"""Gathers the results of all jobs into the study's tables."""

from pathlib import Path

from orientprobe.config import Probe
from orientprobe.planning.job import Job
from orientprobe.planning.records import run_job
from orientprobe.tables.study import study_rows
from orientprobe.tables.tsv import build_tables, write_table


def main(job: Job) -> None:
    given = job.arguments
    tables = build_tables(study_rows(given["sets"], given["results"], Probe(**given["probe"]), given["seed"]))
    for path in map(Path, reversed(job.outputs)):  # the first output, which marks the job as done, comes last
        write_table(tables[path.stem], path)


if __name__ == "__main__":
    run_job(main)
