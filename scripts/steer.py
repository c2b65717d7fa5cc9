"""Measures what steps along a probe's directions do to a model's answer."""

from pathlib import Path

from orientprobe.job import run_job
from orientprobe.model_specs import Steer
from orientprobe.models.runner import Runner
from orientprobe.models.steer import steer
from orientprobe.probing.steering import Steered, Steps
from orientprobe.stimuli.frames import Frames


def main(spec: Steer, results: Path) -> None:
    runner, steps = Runner.load(spec.setup), Steps.load(results / spec.directions)
    pairs = steer(runner, Frames(spec.recipe), spec.tap, steps, spec.random_steps, spec.seed)
    Steered(tap=spec.tap, pairs=pairs, made_by=runner.provenance(), settings=spec.key).save(results / spec.path)


if __name__ == "__main__":
    run_job(main, Steer)
