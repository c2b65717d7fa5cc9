"""Stores a model's features for a set."""

from pathlib import Path

from orientprobe.job import run_job
from orientprobe.model_specs import Extract
from orientprobe.models.extract import extract
from orientprobe.models.runner import Runner
from orientprobe.stimuli.frames import Frames


def main(spec: Extract, results: Path) -> None:
    runner, frames = Runner.load(spec.setup), Frames(spec.recipe)
    runner.keeps_tokens = spec.keeps_tokens
    extract(runner, frames, spec.taps, results / spec.path, spec.key, spec.batch_size, spec.poolings)


if __name__ == "__main__":
    run_job(main, Extract)
