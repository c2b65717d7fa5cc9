"""`snakemake --profile slurm` on a real one-node Slurm. Run by `make test-slurm`."""

import os
import re
import subprocess
import time

import pytest
import torch

from orientprobe.store import _frames_stored
from tests.helpers import CAT, ROOT, Workflow

pytestmark = pytest.mark.slurm
PROFILE = [
    "--profile",
    "slurm",
    "--slurm-init-seconds-before-status-checks",
    "1",
    "--seconds-between-status-checks",
    "1",
]


def submitted(folder):
    """What Slurm itself says of each job of a study, oldest first."""
    listing = subprocess.check_output(["scontrol", "--oneliner", "show", "job"], text=True)
    jobs = [dict(re.findall(r"(\w+)=(\S*)", line)) for line in listing.splitlines() if f"WorkDir={folder} " in line]
    jobs = [job | {"rule": re.search(r"rule_([a-z]+)", job["Comment"])[1]} for job in jobs]
    return sorted(jobs, key=lambda job: int(job["JobId"]))


def test_model_jobs_ask_for_a_gpu_and_never_crawl_without_it(checkpoint, tmp_path):
    model = {"checkpoint": str(checkpoint("smolvlm")), "untrained": False, "max_new_tokens": 2}
    study = Workflow(tmp_path, {"models": {"m": model}, "sets": {"cat": CAT | {"substitution": False}}})
    output = study.run(*PROFILE, "--retries", "0", ok=torch.cuda.is_available())
    jobs = {job["rule"]: job for job in submitted(tmp_path)}
    for rule in ("extract", "ask"):
        assert jobs[rule]["Partition"] == "gpu"
        assert re.search(r"gpu[:=]1", jobs[rule]["TresPerJob"])
    for rule in ("stimuli", "probe"):
        assert (jobs[rule]["Partition"], jobs[rule]["JobState"]) == ("cpu", "COMPLETED")
        assert "TresPerJob" not in jobs[rule]
    if not torch.cuda.is_available():
        assert "given a GPU and cannot use it" in (study.results / "logs/extract/m/cat/1.log").read_text(), output
        assert not (study.results / "embeddings/m/cat/1.h5").exists()


def test_a_cancelled_extraction_resumes_and_gives_a_local_runs_tables(tmp_path):
    config = {
        "models": {"m": {"checkpoint": "facebook/dinov2-small", "untrained": False, "batch_size": 2}},
        "sets": {"cat": CAT | {"size": 96, "angles": {"step": 3}, "substitution": False}},
        "device": "cpu",
    }
    cluster, local = Workflow(tmp_path / "cluster", config), Workflow(tmp_path / "local", config)
    with (tmp_path / "log").open("w") as log:
        run = subprocess.Popen(cluster.command(*PROFILE), cwd=ROOT, env=os.environ, stdout=log, stderr=log)
        while not any(_frames_stored(path) >= 20 for path in cluster.results.glob("embeddings/m/cat/.*.partial")):
            assert run.poll() is None, (tmp_path / "log").read_text()
            time.sleep(0.05)
        subprocess.run(
            ["scancel", next(job["JobId"] for job in submitted(cluster.folder) if job["rule"] == "extract")], check=True
        )
        # Jobs that start from now on must keep to the config that the run began with.
        (cluster.folder / "study.yaml").write_text((cluster.folder / "study.yaml").read_text() + "probe: {seed: 1}\n")
        assert run.wait() == 0, (tmp_path / "log").read_text()

    jobs = submitted(cluster.folder)
    assert {job["Partition"] for job in jobs} == {"cpu"}
    assert "download" not in {job["rule"] for job in jobs}
    cancelled, retried = (job for job in jobs if job["rule"] == "extract")
    assert (cancelled["JobState"], retried["JobState"]) == ("CANCELLED", "COMPLETED")
    assert retried["TimeLimit"] > cancelled["TimeLimit"]
    assert int(retried["MinMemoryNode"].rstrip("M")) > int(cancelled["MinMemoryNode"].rstrip("M"))
    assert (
        20
        <= int(re.search(r"Resuming at frame (\d+)", (cluster.results / "logs/extract/m/cat/1.log").read_text())[1])
        < 60
    )
    local.run("tables")
    assert cluster.tables() == local.tables()
