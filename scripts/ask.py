"""Stores what a model answers about a set's frames."""

from orientprobe.models.ask import Question, ask
from orientprobe.models.runner import Runner, Setup
from orientprobe.planning.job import Job
from orientprobe.planning.records import run_job
from orientprobe.stimuli.frames import Frames
from orientprobe.stimuli.recipe import Recipe


def main(job: Job) -> None:
    runner, question = Runner.load(Setup(**job.arguments["setup"])), Question(**job.arguments["question"])
    stimuli = Frames(Recipe(**job.arguments["recipe"]))
    ask(runner, stimuli, question, job.output, job.fingerprint, job.arguments["batch_size"])


if __name__ == "__main__":
    run_job(main)
