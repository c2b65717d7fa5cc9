"""Deletes the files that the study's config has no use for."""

from pathlib import Path

from orientprobe.job import run_job
from orientprobe.study.upkeep import superseded
from orientprobe.summary import Summary


def main(summary: Summary, results: Path) -> None:
    for path in list(superseded(summary, results)):
        path.unlink()


if __name__ == "__main__":
    run_job(main, Summary, output=".")
