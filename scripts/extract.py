"""Stores a model's features for a set."""

from orientprobe.models.extract import extract
from orientprobe.models.runner import Runner, Setup
from orientprobe.planning.job import Job
from orientprobe.planning.records import run_job
from orientprobe.store import Embeddings


def main(job: Job) -> None:
    runner = Runner.load(Setup(**job.arguments["setup"]))
    with Embeddings(job.inputs[0]) as stimuli:
        extract(runner, stimuli, job.arguments["taps"], job.output, job.fingerprint, job.arguments["batch_size"])


if __name__ == "__main__":
    run_job(main)
