"""Presents the files of a large set's shards as one."""

from pathlib import Path

from orientprobe.analyses.base import open_stored
from orientprobe.job import run_job
from orientprobe.model_specs import Join
from orientprobe.storage.joining import join


def main(spec: Join, results: Path) -> None:
    join([open_stored(part, results) for part in spec.parts], results / spec.path, spec.key)


if __name__ == "__main__":
    run_job(main, Join)
