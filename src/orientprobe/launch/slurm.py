"""Stands between Snakemake's Slurm plugin and Slurm's commands, for the cases that the plugin leaves open.

The plugin waits forever for a job that was preempted or that Slurm has forgotten, sends `--gpus` beside a
site's `--gres`, and hides SLURM_CONF from srun. For the length of a run, launchers on the PATH mend its calls.
"""

import atexit
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMANDS = ("sbatch", "squeue", "sacct")
FORGOTTEN = "UNKNOWN"  # the plugin then has Snakemake look for the outputs, and retry the job if they are missing
FINAL = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "OUT_OF_MEMORY", "TIMEOUT", FORGOTTEN}
REPORT_SECONDS = 50  # for all of one report's queries. The plugin allows 60


def stand_between(parent: Path) -> None:
    """`parent` must allow programs to run, which /tmp often does not."""
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="slurm-", dir=parent.absolute()))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    (folder / "jobs").mkdir()
    for command in filter(shutil.which, COMMANDS):
        _write_launcher(folder / command, [sys.executable, "-P", __file__, str(folder), command])
    (for_jobs := folder / "for-jobs").mkdir()  # which stays on the PATH that jobs inherit
    if (config := os.environ.get("SLURM_CONF")) and (srun := shutil.which("srun")):
        _write_launcher(for_jobs / "srun", ["env", f"SLURM_CONF={config}", srun])
    os.environ["PATH"] = os.pathsep.join([str(folder), str(for_jobs), os.environ["PATH"]])


def _write_launcher(path: Path, command: list[str]) -> None:
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    path.chmod(0o755)


def with_one_gpu_request(arguments: list[str], script: str = "") -> list[str]:
    """The plugin sends the profile's `gres` and `gpu_model` whatever the job's own resource `gpu` is."""
    gres = next((word for word in arguments if re.match(r"--gres=gpu(:|$)", word)), "")
    gpus = next((word for word in arguments if word.startswith("--gpus=")), "")
    others = [word for word in arguments if word not in (gres, gpus) or not word]
    # A user's rule may ask by `gres` alone. For a job of ours that needs a card, the plugin also sends a count.
    is_ours = re.search(r"--target-jobs \S*key=[0-9a-f]{20}", " ".join([*arguments, script]))
    if gpus.endswith(":0") or (is_ours and (not gpus or os.environ.get("ORIENTPROBE_GPU") == "False")):
        return others
    if not (gres and gpus):
        return arguments
    parts = [*gres.split(":")[1:], *gpus.removeprefix("--gpus=").split(":")]
    count = max(int(part) for part in parts if part.isdigit())
    if len(models := {part for part in parts if not part.isdigit()}) > 1:
        sys.exit(f"The profile's gres and gpu_model name two cards, {' and '.join(sorted(models))}. Remove one.")
    return [":".join(["--gres=gpu", *models, str(count)]), *others]


def submit(jobs: Path, arguments: list[str]) -> int:
    script = sys.stdin.read() if "/dev/stdin" in arguments else None
    command = ["sbatch", *with_one_gpu_request(arguments, script or "")]
    done = subprocess.run(command, input=script, stdout=subprocess.PIPE, text=True)
    print(done.stdout, end="")
    if done.returncode or any(word.startswith("--clusters") for word in arguments):  # then it is in another queue
        return done.returncode
    array = next(filter(None, (re.fullmatch(r"--array=(\d+)-(\d+)", word) for word in arguments)), None)
    tasks = [f"_{task}" for task in range(int(array[1]), int(array[2]) + 1)] if array else [""]
    for job in (line.partition(";")[0].strip() for line in done.stdout.splitlines()):
        for task in tasks if job.isdigit() else ():
            (jobs / f"{job}{task}").touch()
    return 0


def _query(command: list[str], deadline: float) -> dict[str, str] | None:
    """With each task of an array on a line of its own, and with the jobs of hidden partitions."""
    command = [word.replace("JobIdRaw", "JobID") for word in command]
    command += ["--array", "--all"] if command[0] == "squeue" else []
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=deadline - time.monotonic())
    except (OSError, subprocess.SubprocessError):
        return None
    # sacct says "CANCELLED by 1000", which the plugin takes for a running job.
    rows = (line.partition("|") for line in done.stdout.splitlines())
    return {job.strip(): state.split()[0] for job, _, state in rows if state.strip()}


def report_states(jobs: Path, command: str, arguments: list[str]) -> int:
    """Prints `job|state` for every job of the run. `jobs` has a file a job, which holds its state once it has ended."""
    deadline = time.monotonic() + REPORT_SECONDS
    submitted = {path.name: path.read_text() for path in jobs.iterdir()}  # before asking, so that all are listed
    awaited = {job for job, state in submitted.items() if not state}
    # sacct gets half the time, so that the queue can still be asked if it hangs.
    asked = _query([command, *arguments], deadline - (REPORT_SECONDS / 2 if command == "sacct" else 0))
    queue, states = asked if command == "squeue" else None, asked or {}
    if awaited - states.keys() and command == "sacct":
        run = arguments[arguments.index("--name") + 1]
        queue = _query(["squeue", "--format=%i|%T", "--states=all", "--noheader", "--name", run], deadline)
        states = (queue or {}) | states
    if (gone := sorted(awaited - states.keys())) and queue is not None:
        listing = ["sacct", "-X", "--parsable2", "--noheader", "--format=JobID,State", "-j", ",".join(gone)]
        history = _query(listing, deadline) or {}
        states |= {job: history.get(job, FORGOTTEN) for job in gone}
    if asked is None and queue is None:
        return 1
    for job, state in states.items():
        if state == "PREEMPTED" and job in awaited:
            # Lest Slurm requeue it beside Snakemake's retry. Not waited for, since the controller may be slow.
            subprocess.Popen(["scancel", job], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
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
