"""Deletes the files that the study has no use for."""

from pathlib import Path

from orientprobe.core.running import run_job
from orientprobe.models import os
from orientprobe.study.cleaning import clean, superseded
from orientprobe.study.summary import Summary


def main(summary: Summary, results: Path) -> None:
    clean(list(superseded(summary, results)), os.environ.get("ORIENTPROBE_CLEAN", "ask"))


if __name__ == "__main__":
    run_job(main, [Summary], output=".")
