"""Stores features that were made elsewhere as one more source."""

from pathlib import Path

from orientprobe.job import run_job
from orientprobe.model_specs import Import
from orientprobe.storage.taking_in import take_in


def main(spec: Import, results: Path) -> None:
    take_in(spec, results / spec.path)


if __name__ == "__main__":
    run_job(main, Import)
