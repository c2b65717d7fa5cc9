"""Runs any analysis of orientprobe/analyses."""

from pathlib import Path

from orientprobe.analyses import all_analyses
from orientprobe.analyses.base import Analysis, open_stored
from orientprobe.job import run_job

ANALYSES = all_analyses().values()  # imported here, so that a warm server does it once for all jobs


def main(spec: Analysis, results: Path) -> None:
    with open_stored(spec.features, results) as embeddings:
        spec.run(embeddings, results).save(results / spec.path)


if __name__ == "__main__":
    run_job(main, *ANALYSES)
