"""`snakemake --profile slurm` on a real one-node Slurm, which is found through SLURM_CONF. Run by `make test-slurm`."""

import os
import re
import shutil
import subprocess
import time
from contextlib import suppress
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import torch

from orientprobe.core.errors import StudyError
from orientprobe.launch import slurm
from orientprobe.storage.embeddings import Embeddings, read_attributes
from orientprobe.storage.writer import frames_stored
from tests.helpers import CAT, PRETEND_CUDA, ROOT, Workflow
from tests.launch.test_snakemake import INCLUDE, with_snakefile

pytestmark = pytest.mark.slurm
QUICK = ["--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"]


def submitted(folder):
    """What Slurm itself says of each job of a study, oldest first."""
    listing = subprocess.check_output(["scontrol", "--oneliner", "show", "job"], text=True)
    jobs = [dict(re.findall(r"(\w+)=(\S*)", line)) for line in listing.splitlines() if f"WorkDir={folder} " in line]
    jobs = [job | {"rule": re.search(r"rule_([a-z]+)", job["Comment"])[1]} for job in jobs]
    return sorted(jobs, key=lambda job: int(job["JobId"]))


def with_lines(tmp_path, *uncommented):
    profile = shutil.copytree(ROOT / "profiles/slurm", tmp_path / "site") / "config.yaml"
    for line in uncommented:
        profile.write_text(profile.read_text().replace(f"# {line}", line))
    return ["--profile", profile.parent, *QUICK]


def program(folder, name, script):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


@pytest.mark.parametrize("gres", [False, True])
def test_a_check_asks_for_a_gpu_as_the_site_wants_and_never_crawls_without_it(checkpoint, tmp_path, gres):
    study = Workflow(tmp_path, {"models": {"m": {"checkpoint": str(checkpoint("smolvlm"))}}, "sets": {"cat": CAT}})
    profile = with_lines(tmp_path, *(["gres", "gpu_model", "gpu: 2", "slurm_account"] if gres else []))
    site = program(tmp_path / "bin", "sacctmgr", "echo my_project")
    output = study.run("check", *profile, env=site, ok=torch.cuda.is_available())
    (job,) = submitted(tmp_path)
    assert (job["Partition"], job["NumCPUs"], job["JobState"]) == ("gpu", "8", "COMPLETED")
    assert {key for key in ("TresPerJob", "TresPerNode") if key in job} == {"TresPerNode" if gres else "TresPerJob"}
    assert job["NumNodes"] in ("1", "1-1")
    assert not gres or job["TresPerNode"].endswith("gpu:a100:2")
    assert (job["Account"] == "my_project") == gres
    assert torch.cuda.is_available() or "m: This job was given a GPU and cannot use it" in output


def is_dinos(partial_file):
    with suppress(StudyError):
        return "dinov2" in read_attributes(partial_file).get("checkpoint", "")


@pytest.mark.slow
def test_a_preempted_extraction_resumes_and_gives_a_local_runs_tables(checkpoint, tmp_path):
    """With transformers told that the device is CUDA, and with a Slurm that forgets each job of `ask` at once."""
    config = {
        "models": {
            "m": {"checkpoint": "facebook/dinov2-small", "untrained": False, "batch_size": 2},
            "vlm": {"checkpoint": str(checkpoint("llava15")), "untrained": False, "max_new_tokens": 2},
        },
        "sets": {"cat": CAT | {"size": 96, "angles": {"step": 1.5}}},
        "device": "cpu",
    }
    cluster, local = Workflow(tmp_path / "cluster", config), Workflow(tmp_path / "local", config)
    squeue, failed = shutil.which("squeue"), tmp_path / "failed-once"
    forgetful = f"""ended=$({squeue} -h -t CD,F -o '%i %k' | sed -n 's/ rule_ask.*/|/p')
        {squeue} "$@" | grep -vF "${{ended:-nothing}}"; true"""
    program(tmp_path / "bin", "squeue", forgetful)
    first_ask_fails = f"""case "$*" in *rule_ask*) mkdir {failed} 2>/dev/null && set -- "$@" --wrap=false;; esac
        exec {shutil.which("sbatch")} "$@" """
    site = program(tmp_path / "bin", "sbatch", first_ask_fails)
    with (tmp_path / "log").open("w") as log:
        command = cluster.command("tables", "--profile", "slurm", *QUICK, "--latency-wait", "2")
        run = subprocess.Popen(command, cwd=ROOT, env=os.environ | PRETEND_CUDA | site, stdout=log, stderr=log)
        while not any(
            frames_stored(path) >= 20 for path in cluster.results.glob("embeddings/_store/.*.partial") if is_dinos(path)
        ):
            assert run.poll() is None, (tmp_path / "log").read_text()
            time.sleep(0.05)
        subprocess.run(["sbatch", "-p", "urgent", "-c", "8", "-o", os.devnull, "--wrap", "true"], check=True)
        # Jobs that start from now on must keep to the config that the run began with.
        (cluster.folder / "study.yaml").write_text((cluster.folder / "study.yaml").read_text() + "probe: {seed: 1}\n")
        assert run.wait(timeout=900) == 0, (tmp_path / "log").read_text()

    jobs = submitted(cluster.folder)
    assert {job["Partition"] for job in jobs} == {"cpu"}
    assert not [job for job in jobs if job["rule"] == "download" or "TresPerJob" in job]
    assert [job["JobState"] for job in jobs if job["rule"] == "ask"][-1] == "COMPLETED"
    assert failed.exists()
    preempted, retried = (job for job in jobs if job["rule"] == "extract" and "_m_" in job["Comment"].replace("/", "_"))
    assert (preempted["JobState"], retried["JobState"]) == ("PREEMPTED", "COMPLETED")
    assert retried["TimeLimit"] > preempted["TimeLimit"]
    assert int(retried["MinMemoryNode"].rstrip("M")) > int(preempted["MinMemoryNode"].rstrip("M"))
    resumed = re.search(r"Resuming at frame (\d+)", next(cluster.results.glob("logs/extract/m/cat/*")).read_text())
    assert 20 <= int(resumed[1]) < 120
    assert sum(job["JobState"] == "COMPLETED" for job in jobs) <= 6  # for 12 jobs
    local.run("tables")
    assert cluster.tables() == local.tables()


def test_an_arrays_tasks_each_run_their_own_job_and_ask_for_no_card_that_they_do_not_need(checkpoint, tmp_path):
    """With a rule of the user's, which srun starts."""
    model = {"checkpoint": str(checkpoint("vit")), "untrained": False}
    sets = {name: CAT | {"image": f"sample:{name}"} for name in ("cat", "coffee")}
    study = Workflow(tmp_path, {"models": {"m": model}, "sets": sets, "device": "cpu"})
    targets = [f"results/embeddings/m/{name}/1.h5" for name in sets]
    with_snakefile(study, INCLUDE + 'rule mine:\n    output: "mine.txt"\n    shell: "echo $SLURM_STEP_ID > {output}"\n')
    study.run(
        *targets, "mine", *with_lines(tmp_path, "gres", "gpu_model"), "--slurm-array-jobs", "extract", "--retries", "0"
    )
    tasks = [job for job in submitted(tmp_path) if job["rule"] == "extract"]
    assert sorted(job["ArrayTaskId"] for job in tasks) == ["1", "2"]
    assert not [job for job in tasks if {"TresPerJob", "TresPerNode"} & job.keys()]
    first, second = (Embeddings(tmp_path / target).features["encoder"][:] for target in targets)
    assert not np.array_equal(first, second)
    assert (tmp_path / "mine.txt").read_text() == "0\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="must become another user, from whom partitions are hidden")
def test_a_job_that_waits_in_a_hidden_partition_is_not_taken_for_ended():
    def as_nobody(*command, **more):
        return subprocess.check_output(command, user="nobody", text=True, cwd="/", **more).strip()

    job = as_nobody("sbatch", "--parsable", "--hold", "-p", "hidden", "-J", "run", "-o", os.devnull, "--wrap", "true")
    query = ["squeue", "--format=%i|%T", "--states=all", "--noheader", "--name", "run"]
    try:
        assert as_nobody(*query) == ""
        with patch.object(subprocess, "run", partial(subprocess.run, user="nobody", cwd="/")):
            assert slurm._query(query, time.monotonic() + 60) == {job: "PENDING"}
    finally:
        subprocess.run(["scancel", job], check=True)
