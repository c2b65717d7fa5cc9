"""Deletes the files that the study has no use for."""

import os
from pathlib import Path

from orientprobe import language_specs, model_specs
from orientprobe.analyses import all_analyses
from orientprobe.job import run_job
from orientprobe.specs import Spec
from orientprobe.study.cleaning import clean, superseded
from orientprobe.summary import Summary

SPECS: list[type[Spec]] = [*model_specs.ALL, *language_specs.ALL, *all_analyses().values(), Summary]
KINDS = {kind.rule: kind for kind in SPECS}


def main(summary: Summary, results: Path) -> None:
    clean(list(superseded(summary, results, KINDS)), os.environ.get("ORIENTPROBE_CLEAN", "ask"))


if __name__ == "__main__":
    run_job(main, Summary, output=".")
