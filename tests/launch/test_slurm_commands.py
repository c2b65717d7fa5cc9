"""What Snakemake's plugin is told of jobs, whatever Slurm's commands say."""

import subprocess
import time

import pytest

from orientprobe.launch import slurm


@pytest.mark.parametrize(
    ("command", "squeue", "sacct", "told"),
    [
        ("squeue", {"7": "RUNNING"}, None, "RUNNING"),
        ("squeue", {"7": "PREEMPTED"}, None, "FAILED"),
        ("squeue", {}, {"7": "TIMEOUT"}, "TIMEOUT"),
        ("squeue", {}, None, "UNKNOWN"),
        ("squeue", None, {}, None),  # a controller that does not answer has not forgotten the job
        ("sacct", {"7": "PENDING"}, {}, "PENDING"),  # accounting lags behind
        ("sacct", {"7": "COMPLETED"}, None, "COMPLETED"),  # or there is none
    ],
)
def test_states(tmp_path, monkeypatch, capsys, command, squeue, sacct, told):
    (tmp_path / "7").touch()
    monkeypatch.setattr(slurm, "_query", lambda words, deadline: {"squeue": squeue, "sacct": sacct}[words[0]])
    monkeypatch.setattr(slurm.subprocess, "Popen", lambda *_, **__: None)
    status = slurm.report_states(tmp_path, command, ["--name", "run"])
    assert (status, capsys.readouterr().out) == ((0, f"7|{told}\n") if told else (1, ""))


def test_who_cancelled_a_job_is_left_out():
    assert slurm._query(["echo", "7|CANCELLED by 1000"], time.monotonic() + 60) == {"7": "CANCELLED"}


@pytest.mark.parametrize(
    ("sent", "job", "expected"),
    [
        (["--gpus=a100:2"], "on a GPU", ["--gpus=a100:2"]),
        (["--gres=gpu:1", "--gpus=1"], "on a GPU", ["--gres=gpu:1"]),
        (["--gres=gpu:1", "--gpus=a100:2"], "on a GPU", ["--gres=gpu:a100:2"]),
        (["--gres=gpu:v100:4", "--gpus=1"], "on a GPU", ["--gres=gpu:v100:4"]),
        (["--gres=gpu:1"], "finished", []),
        (["--gres=gpu", "--gpus=a100:0"], "finished", []),
        (["--gres=tmp:9G", "--gpus=a100:0"], "on a CPU", ["--gres=tmp:9G"]),
        (["--gpus=2"], "on a CPU", []),
        (["--gres=gpu:1"], "the user's", ["--gres=gpu:1"]),
    ],
)
def test_a_job_asks_once_for_the_cards_that_it_needs(monkeypatch, sent, job, expected):
    monkeypatch.setenv("ORIENTPROBE_GPU", str(job in ("on a GPU", "finished")))
    target = "mine:" if job == "the user's" else f"extract:source=m,key={'0a' * 10}"
    rest = ["-C", "", f"--wrap=snakemake --target-jobs '{target}' --cores 8"]
    assert slurm.with_one_gpu_request([*sent, *rest]) == [*expected, *rest]


def test_a_slow_controller_gets_no_more_time_than_the_plugin_allows(tmp_path, monkeypatch):
    clock = [0.0]

    def slow(command, timeout, **_):
        clock[0] += min(24, max(timeout, 0))
        if timeout < 24:
            raise subprocess.TimeoutExpired(command, timeout)
        return subprocess.CompletedProcess(command, 0, "")

    (tmp_path / "7").touch()
    monkeypatch.setattr(slurm.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(slurm.subprocess, "run", slow)
    assert slurm.report_states(tmp_path, "sacct", ["--name", "run"]) == 0
    assert 48 <= clock[0] < 60
