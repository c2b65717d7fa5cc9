"""Kills, a full disk and damaged files: the next run ends with the same tables, or names the file."""

import contextlib
import os
import random
import resource
import shutil
import signal
import subprocess
import time

import h5py
import psutil
import pytest

from orientprobe.core.errors import StudyError
from orientprobe.storage.embeddings import check_same_twin
from tests.helpers import CAT, ROOT, SUMMARIES, on_gpu, overwrite, stimuli
from tests.models.test_models import run_extract

SUMMARY_FILES = ("tables/*", "report.html")


def start(study, *options, **more):
    return psutil.Popen(study.command(*options), cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **more)


def wait_for(run, rule):
    """The process of a job of this rule. None if the run ends without one."""
    while run.poll() is None:
        with contextlib.suppress(psutil.Error):
            for child in run.children():
                if f"results/logs/{rule}" in " ".join(child.cmdline()):
                    return child
        time.sleep(0.02)
    return None


@pytest.mark.parametrize("in_every_stage", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_kills_change_nothing_and_lose_nothing(finished, study, in_every_stage):
    study.forget("embeddings/plain/turntable/*", "work/*/plain/turntable/*", *SUMMARY_FILES)
    delays, kept, seconds = random.Random(0), {}, {"extract": 0.6, "probe": 0.1, "tables": 2}
    if in_every_stage:
        study.forget("embeddings/*/turntable/*", "work/*/*/turntable/*", "answers/*/*/*")
        study.forget("work/transfer/*/*/*", "work/directions/*/*/*", "work/steering/*/*/*")
        seconds = {"stimuli": 0.1, "extract": 0.6, "probe": 0.1, "substitute": 0.1, "transfer": 0.1, "directions": 0.1}
        seconds |= {"ask": 1.5, "steer": 1.5, "tables": 2, "report": 5}
    for rule, most in seconds.items():
        kill = {"KILL_RULE": rule, "KILL_SECONDS": str(delays.uniform(0.3 * most, most))}
        environment = os.environ | kill | {"PYTHONPATH": str(ROOT / "tests/kill_in_a_job")}
        assert start(study, "--until", rule, env=environment, start_new_session=True).wait() == -signal.SIGKILL, rule
        shutil.rmtree(study.folder / ".snakemake/locks", ignore_errors=True)  # as --unlock would
        kept = study.model_files() | kept
    study.run("all" if in_every_stage else "tables")
    assert study.tables() == finished.tables()
    assert study.model_files().items() >= kept.items()
    assert not list(study.results.glob("embeddings/*/*/.*.partial"))


@pytest.mark.slow
def test_a_job_that_outlives_snakemake_and_finishes_is_kept(study):
    study.forget("answers/*/*/*", *SUMMARY_FILES)
    job = wait_for(run := start(study), "ask")
    run.kill()
    run.wait()
    study.run("--unlock")
    while job.is_running() and job.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.1)
    assert study.planned() == {"tables", "report"}


@pytest.mark.slow
def test_a_full_disk_names_the_file_and_the_next_run_recovers(finished, study):
    study.forget("embeddings/vlm/photos/*", "work/probe/vlm/*/*", *SUMMARY_FILES)

    def little_room():  # writes past this size fail, as they do on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    output = study.run(ok=False, preexec_fn=little_room)
    assert "Cannot make results/embeddings/vlm/photos/1." in output
    assert "File too large" in output
    assert not list(study.results.glob("embeddings/vlm/photos/*"))
    study.run("tables")
    assert study.tables() == finished.tables()


@pytest.mark.slow
def test_a_truncated_file_is_named_and_left_alone_unless_it_is_cheap(finished, study):
    for name in ("embeddings/plain/NA/4.h5", "answers/vlm/photos/1.jsonl"):
        path = (study.results / name).resolve()
        os.truncate(path, path.read_bytes().index(b"\n", 500) + 1)
        size, output = path.stat().st_size, study.run(ok=False)
        assert f"{path.name} is damaged" in output
        assert "Traceback" not in output
        assert path.stat().st_size == size
        shutil.copyfile(finished.results / name, study.results / name)
    for path in (*study.results.glob("work/probe/_pixels/NA/4.*"), study.results / "embeddings/_pixels/NA/4.h5"):
        os.truncate(path, 500)
    study.forget("report.html", "tables/*")
    before, model_files = study.contents(), study.model_files()
    assert study.run("-n").count("is not whole") == 2
    assert study.contents() == before
    study.clean("-n")
    assert {path: before[path] for path in before if path.suffix == ".h5"}.items() <= study.contents().items()
    study.run("tables")
    assert (study.tables(), study.model_files()) == (finished.tables(), model_files)


@pytest.mark.parametrize("options", [["-n"], []])
def test_a_newer_releases_file_is_never_deleted(study, options):
    with h5py.File(study.results / "embeddings/_pixels/NA/4.h5", "r+") as file:
        file.attrs["format_version"] = 99
    before = study.contents()
    assert "written by a newer orientprobe" in study.run(*options, ok=False)
    assert study.contents() == before


def test_zeroed_features_reach_no_table(study):
    path = (study.results / "embeddings/vlm/photos/1.h5").resolve()
    with h5py.File(path) as file:
        chunk = file["parts/features/encoder/frame"].id.get_chunk_info(0)
    overwrite(path, chunk.byte_offset + 9000)
    study.config["probe"]["shuffles"] = 21
    del study.config["models"]["plain"], study.config["transfer"]
    study.config["sets"] = {"photos": study.config["sets"]["photos"]}
    assert f"{path.name} is damaged" in study.run(ok=False)
    assert study.tables() == {}


@pytest.mark.parametrize("restore", [shutil.copyfile, os.replace])
def test_a_backup_of_other_weights_is_never_taken_for_the_current_file(study, tmp_path, restore):
    link = study.results / "embeddings/plain/turntable/1.h5"
    backup = shutil.copyfile(study.results / "embeddings/_untrained-plain/turntable/1.h5", tmp_path / "backup.h5")
    current = link.resolve()
    restore(backup, link)
    if restore is shutil.copyfile:  # which writes through the link
        assert "made from other pictures, weights or settings" in study.run(ok=False)
    else:
        study.run("results/embeddings/plain/turntable/1.h5")
        assert link.resolve() == current
        assert len(list(link.parent.glob("1.*.h5"))) == 2


@pytest.mark.slow
def test_a_picture_swapped_during_a_run_never_enters_the_results(finished, study):
    study.forget("embeddings/plain/turntable/*", "work/probe/plain/turntable/*", *SUMMARY_FILES)
    picture = study.folder / "turntable/cup_0.png"
    run = start(study, "tables")
    assert wait_for(run, "extract")
    shutil.copyfile(study.folder / "turntable/cup_95.png", picture)
    assert run.wait() != 0
    assert "cup_0.png has changed" in next(study.results.glob("logs/extract/plain/turntable/*")).read_text()
    shutil.copyfile(finished.folder / "turntable/cup_0.png", picture)
    study.run("tables")
    assert study.tables() == finished.tables()


def test_two_different_twins_are_never_joined(checkpoint, tmp_path):
    first, again, other = (
        run_extract(checkpoint("siglip"), stimuli(tmp_path, CAT), tmp_path / f"{index}.h5", untrained_seed=seed)[0]
        for index, seed in enumerate([1, 1, 2])
    )
    check_same_twin(first, again)
    with pytest.raises(StudyError, match="different untrained twins"):
        check_same_twin(first, other)


@pytest.mark.slow
def test_what_has_finished_can_be_reported_with_the_rest_marked(finished, study):
    study.config["models"]["broken"] = {"checkpoint": "plain", "sets": ["lines_bg"], "taps": ["vision.0"]}
    study.forget("answers/*/*/*", "embeddings/_untrained-plain/*/*", "work/*/_untrained-plain/*/*")
    assert not on_gpu(study.planned("--config", "finished_only=true"))
    study.run("--config", "finished_only=true")
    missing = study.table("missing")
    assert {("broken", "trained", "probe"), ("plain", "untrained", "probe"), ("vlm", "trained", "ask")} <= set(
        zip(missing.model, missing.source, missing.stage, strict=True)
    )
    assert study.table("probes").query("model == 'vlm'").mae.tolist() == (
        finished.table("probes").query("model == 'vlm'").mae.tolist()
    )
    assert "This study is not finished" in (study.results / "report.html").read_text()
    assert study.planned() >= SUMMARIES | {"extract broken/lines_bg/1", "ask vlm/photos/1"}


@pytest.mark.slow
def test_a_second_run_does_not_take_a_live_runs_lock(study):
    study.forget("report.html")
    first = start(study)
    assert wait_for(first, "report")
    first.suspend()
    try:
        for _ in range(2):
            assert "cannot be locked" in study.run(ok=False)
    finally:
        first.resume()
    assert first.wait() == 0
