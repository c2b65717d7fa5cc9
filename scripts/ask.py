"""Stores what a model answers about a set's frames."""

from pathlib import Path

from orientprobe.job import run_job
from orientprobe.model_specs import Ask
from orientprobe.models.ask import ask
from orientprobe.models.runner import Runner
from orientprobe.stimuli.frames import Frames


def main(spec: Ask, results: Path) -> None:
    ask(Runner.load(spec.setup), Frames(spec.recipe), spec.question, results / spec.path, spec.key, spec.batch_size)


if __name__ == "__main__":
    run_job(main, Ask)
