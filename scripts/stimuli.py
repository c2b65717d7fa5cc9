"""Renders a set's frames."""

from orientprobe.planning.job import Job
from orientprobe.planning.records import run_job
from orientprobe.stimuli.recipe import Recipe
from orientprobe.stimuli.write import write_frames


def main(job: Job) -> None:
    write_frames(Recipe(**job.arguments["recipe"]), job.output, job.fingerprint)


if __name__ == "__main__":
    run_job(main)
