"""Fetches a checkpoint's weights at its fixed revision, where there is a network."""

from pathlib import Path

from orientprobe import hub
from orientprobe.files import write_json
from orientprobe.planning.job import Job
from orientprobe.planning.records import run_job


def main(job: Job) -> None:
    name, folder = job.arguments["name"], Path(job.arguments["folder"])
    if not (folder / "config.json").exists():
        hub.fetch_small_files(name, folder.name)
    hub.fetch_files(name, folder.name, list(job.arguments["files"]))
    write_json(job.output, job.arguments)


if __name__ == "__main__":
    run_job(main)
