"""Trains one adapter."""

from pathlib import Path

from orientprobe.analyses.base import open_stored
from orientprobe.job import run_job
from orientprobe.language_specs import Repair
from orientprobe.models.repair import Training
from orientprobe.models.runner import Runner


def main(spec: Repair, results: Path) -> None:
    with open_stored(spec.tokens, results) as embeddings:
        Training(Runner.load(spec.setup), embeddings, spec, results / spec.path).run()


if __name__ == "__main__":
    run_job(main, Repair)
