"""Stores a model's features for a set."""

from orientprobe.models.extract import extract
from orientprobe.models.runner import Runner, Setup
from orientprobe.planning.job import Job
from orientprobe.planning.records import run_job
from orientprobe.stimuli.frames import Frames
from orientprobe.stimuli.recipe import Recipe


def main(job: Job) -> None:
    runner = Runner.load(Setup(**job.arguments["setup"]))
    stimuli = Frames(Recipe(**job.arguments["recipe"]))
    extract(runner, stimuli, job.arguments["taps"], job.output, job.fingerprint, job.arguments["batch_size"])


if __name__ == "__main__":
    run_job(main)
