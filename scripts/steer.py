"""Measures what steps along a probe's directions do to a model's answer."""

import numpy as np

from orientprobe.files import write_json
from orientprobe.models.runner import Runner, Setup
from orientprobe.models.steer import steer
from orientprobe.planning.job import Job
from orientprobe.planning.records import run_job
from orientprobe.stimuli.frames import Frames
from orientprobe.stimuli.recipe import Recipe


def main(job: Job) -> None:
    runner, tap = Runner.load(Setup(**job.arguments["setup"])), job.arguments["tap"]
    stimuli = Frames(Recipe(**job.arguments["recipe"]))
    with np.load(job.inputs[1]) as plan:
        pairs = steer(runner, stimuli, tap, dict(plan), job.arguments["random_steps"], job.arguments["seed"])
    write_json(job.output, {"tap": tap, "pairs": pairs, "made_by": runner.provenance()})


if __name__ == "__main__":
    run_job(main)
