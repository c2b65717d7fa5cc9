"""Kills, a full disk and damaged files: the next run ends with the same tables, or names the file."""

import contextlib
import os
import random
import resource
import shutil
import subprocess
import time

import psutil

from tests.helpers import ROOT


def forget(study, *patterns):
    for pattern in patterns:
        for path in study.results.glob(pattern):
            path.unlink()


def kill_during(study, script, delay):
    """Start a run, and kill all of it `delay` seconds after `script` starts. False if it never did."""
    run = psutil.Popen(study.command(), cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while run.poll() is None:
        with contextlib.suppress(psutil.Error):
            if any(f"scripts/{script}.py" in " ".join(child.cmdline()) for child in run.children(recursive=True)):
                break
        time.sleep(0.02)
    else:
        return False
    time.sleep(delay)
    with contextlib.suppress(psutil.Error):
        run.suspend()
        for process in [*run.children(recursive=True), run]:
            with contextlib.suppress(psutil.Error):
                process.kill()
    run.wait()
    return True


def test_kills_in_every_stage_change_nothing_and_lose_nothing(finished, study):
    forget(
        study,
        "embeddings/*/turntable/1.h5",
        "answers/*/*/*",
        "work/transfer/*/*/*",
        "work/directions/*/*/*",
        "work/steering/*/*/*",
    )
    delays, finished_files, killed = random.Random(0), {}, []
    seconds = {
        "stimuli": 0.5,
        "extract": 7,
        "probe": 0.5,
        "substitute": 0.5,
        "transfer": 0.5,
        "directions": 0.5,
        "ask": 7,
        "steer": 7,
        "tables": 2,
        "report": 5,
    }
    for script, most in seconds.items():
        # One stage's outputs at a time, so that each stage is sure to be running when it is killed.
        study.options = ["--until", script]
        if kill_during(study, script, delays.uniform(0.3 * most, most)):
            killed.append(script)
        for path in [*study.results.glob("embeddings/[!_]*/*/*.h5"), *study.results.glob("answers/*/*/*.jsonl")]:
            assert finished_files.setdefault(path, path.stat().st_ino) == path.stat().st_ino
    assert len(killed) >= 8
    study.options = []
    study.run()
    assert study.tables() == finished.tables()
    assert all(path.stat().st_ino == inode for path, inode in finished_files.items())
    assert not list(study.results.glob("embeddings/*/*/.*.partial"))


def test_a_full_disk_names_the_file_and_the_next_run_recovers(finished, study):
    forget(study, "embeddings/vlm/photos/1.h5")

    def little_room():  # writes past this size fail, as they do on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    output = study.run(ok=False, preexec_fn=little_room)
    assert "Cannot make results/embeddings/vlm/photos/1.h5: File too large" in output
    assert not (study.results / "embeddings/vlm/photos/1.h5").exists()
    study.run("tables")
    assert study.tables() == finished.tables()


def test_a_truncated_file_is_named_and_left_alone(finished, study):
    for name in ("embeddings/plain/NA/4.h5", "answers/vlm/photos/1.jsonl"):
        os.truncate(study.results / name, 500)
        output = study.run(ok=False)
        assert f"results/{name} is damaged" in output
        assert "Traceback" not in output
        assert (study.results / name).stat().st_size == 500
        shutil.copyfile(finished.results / name, study.results / name)
    assert not [path for path in study.planned() if path.startswith(("embeddings/", "answers/"))]


def test_a_second_run_does_not_take_a_live_runs_lock(study):
    forget(study, "report.html")
    first = psutil.Popen(study.command(), cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while not list(study.folder.glob(".snakemake/locks/*output.lock")):
        assert first.poll() is None
        time.sleep(0.02)
    first.suspend()
    try:
        assert "cannot be locked" in study.run(ok=False)
    finally:
        first.resume()
    assert first.wait() == 0
