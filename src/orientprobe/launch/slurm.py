"""Stands between Snakemake's Slurm plugin and Slurm's commands, for the cases that the plugin leaves open.

The plugin waits forever for a job that was preempted or that Slurm has forgotten, and it sends `--gpus` beside a
site's `--gres`. For the length of a run, launchers on the PATH send its calls through this module.
"""

import atexit
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

COMMANDS = ("sbatch", "squeue", "sacct")
FORGOTTEN = "UNKNOWN"  # the plugin then has Snakemake look for the outputs, and retry the job if they are missing
FINAL = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "OUT_OF_MEMORY", "TIMEOUT", FORGOTTEN}
QUERY_SECONDS = 25  # the plugin allows 60 for both queries


def stand_between(parent: Path) -> None:
    """`parent` must allow programs to run, which /tmp often does not."""
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="slurm-", dir=parent.absolute()))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    (folder / "jobs").mkdir()
    for command in filter(shutil.which, COMMANDS):
        launch = shlex.join([sys.executable, "-P", __file__, str(folder), command])
        (folder / command).write_text(f'#!/bin/sh\nexec {launch} "$@"\n')
        (folder / command).chmod(0o755)
    os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"


def submit(jobs: Path, arguments: list[str]) -> int:
    if any(word.startswith("--gres=gpu") for word in arguments):
        arguments = [word for word in arguments if not word.startswith("--gpus=")]
    done = subprocess.run(["sbatch", *arguments], stdout=subprocess.PIPE, text=True)
    print(done.stdout, end="")
    # A job on another cluster, or an array's task, is not in the queue under this number.
    elsewhere = any(word.startswith(("--clusters", "--array")) for word in arguments)
    for line in done.stdout.splitlines() if done.returncode == 0 and not elsewhere else ():
        if (job := line.partition(";")[0].strip()).isdigit():
            (jobs / job).touch()
    return done.returncode


def _query(command: list[str]) -> dict[str, str] | None:
    try:
        listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=QUERY_SECONDS).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    # sacct says "CANCELLED by 1000", which the plugin takes for a running job.
    rows = (line.partition("|") for line in listing.splitlines())
    return {job.strip(): state.split()[0] for job, _, state in rows if state.strip()}


def report_states(jobs: Path, command: str, arguments: list[str]) -> int:
    """Prints `job|state` for every job of the run. `jobs` has a file a job, which holds its state once it has ended."""
    submitted = {path.name: path.read_text() for path in jobs.iterdir()}  # before asking, so that all are listed
    awaited = {job for job, state in submitted.items() if not state}
    asked = _query([command, *arguments])
    queue, states = asked if command == "squeue" else None, asked or {}
    if awaited - states.keys() and command == "sacct":
        run = arguments[arguments.index("--name") + 1]
        queue = _query(["squeue", "--format=%i|%T", "--states=all", "--noheader", "--name", run])
        states = (queue or {}) | states
    if (gone := sorted(awaited - states.keys())) and queue is not None:
        history = _query(["sacct", "-X", "--parsable2", "--noheader", "--format=JobIdRaw,State", "-j", ",".join(gone)])
        states |= {job: (history or {}).get(job, FORGOTTEN) for job in gone}
    if asked is None and queue is None:
        return 1
    for job, state in states.items():
        if state == "PREEMPTED" and job in awaited:
            subprocess.run(["scancel", job], capture_output=True)  # lest Slurm requeue it beside Snakemake's retry
            states[job] = "FAILED"
        if job in awaited and states[job] in FINAL:
            (jobs / job).write_text(states[job])
    for job, state in (states | {job: state for job, state in submitted.items() if state}).items():
        print(f"{job}|{state}")
    return 0


def main(folder: str, command: str, *arguments: str) -> int:
    os.environ["PATH"] = os.pathsep.join(entry for entry in os.environ["PATH"].split(os.pathsep) if entry != folder)
    if command == "sbatch":
        return submit(Path(folder, "jobs"), list(arguments))
    if "--name" in arguments and "--noheader" in arguments:
        return report_states(Path(folder, "jobs"), command, list(arguments))
    return subprocess.run([command, *arguments]).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
