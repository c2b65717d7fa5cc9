"""Fetches a checkpoint's weights at its fixed revision, where there is a network."""

from pathlib import Path

from orientprobe.job import run_job
from orientprobe.model_specs import Download
from orientprobe.models import hub


def main(spec: Download, results: Path) -> None:
    if not Path(spec.folder, "config.json").exists():
        hub.fetch_small_files(spec.checkpoint, spec.revision)
    hub.fetch_files(spec.checkpoint, spec.revision, spec.files)


if __name__ == "__main__":
    run_job(main, Download)
