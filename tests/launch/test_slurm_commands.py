"""What Snakemake's plugin is told of jobs, whatever Slurm's commands say."""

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
    monkeypatch.setattr(slurm, "_query", lambda words: {"squeue": squeue, "sacct": sacct}[words[0]])
    monkeypatch.setattr(slurm.subprocess, "run", lambda *_, **__: None)
    status = slurm.report_states(tmp_path, command, ["--name", "run"])
    assert (status, capsys.readouterr().out) == ((0, f"7|{told}\n") if told else (1, ""))


def test_who_cancelled_a_job_is_left_out():
    assert slurm._query(["echo", "7|CANCELLED by 1000"]) == {"7": "CANCELLED"}
