"""Study folders that earlier releases made and ran. tests/released/ must never be written again."""

import re
import subprocess
import sys
import tarfile

import h5py
import numpy as np
import pandas as pd
import pytest
import yaml

import orientprobe
from orientprobe.core.angles import wrap
from orientprobe.storage.adapters import read_adapter
from orientprobe.storage.answers import read_answers
from orientprobe.storage.tables import read_table
from tests.helpers import ROOT

# For so few photos and frames, as CHANGELOG.md says. Likelihoods, and so steering, change too.
RECALIBRATED = ["ci_low", "ci_high", "verdict", "probe_mae", "chance", "difference", "revision"]
RECALIBRATED += ["device", "versions"]  # of the jobs that run again, on whichever machine this is


def unpacked(release, parent):
    with tarfile.open(ROOT / f"tests/released/study-{release}.tar.xz") as archive:
        archive.extractall(parent, filter="data")
    return parent / "study"


@pytest.fixture
def folder(tmp_path):
    return unpacked("0.1.0", tmp_path)


def snakemake(folder, *options):
    command = [sys.executable, "-m", "snakemake", *options]
    done = subprocess.run(command, cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout[-4000:]
    return done.stdout


def extracts(listing):
    return "rule extract:" in listing


def test_0_1_0_goes_on_with_no_extraction_and_the_same_scores(folder):
    stored = {path: path.read_bytes() for path in folder.glob("results/*/*/*/1.*") if path.is_file()}
    tables = {path: read_table(path) for path in folder.glob("results/tables/*.tsv")}
    assert len(stored) == 8
    assert not extracts(snakemake(folder, "-n"))
    assert not [path for path in stored if path.is_symlink()]
    assert not extracts(snakemake(folder))
    for path, before in tables.items():
        if path.stem.startswith("steering"):
            continue
        scores = [name for name in before if name not in RECALIBRATED and not name.startswith("likeli")]
        pd.testing.assert_frame_equal(read_table(path)[scores], before[scores], atol=1e-3, obj=path.name)
    assert set(stored.values()) <= {path.read_bytes() for path in folder.glob("results/*/*/*/1.*") if path.is_file()}
    assert all(path.read_bytes() == stored[path] for path in stored if path.suffix == ".h5")
    assert {read_answers(path)[0].lead is None for path in folder.glob("results/answers/*/*/1.*.jsonl")} == {
        True,
        False,
    }
    with h5py.File(folder / "results/embeddings/vlm/photos/1.h5") as file:
        probe = orientprobe.fit_probe(file["features/encoder"], file["angle"][:], test=range(3))
    assert np.isfinite(probe.mae)

    (folder / "vlm/notes.txt").write_text("More notes.")
    assert "Nothing to be done" in snakemake(folder, "-n", "--profile", "slurm")


@pytest.mark.slow
def test_its_files_survive_a_config_that_has_changed_meanwhile(folder):
    config = folder / "config/config.yaml"
    text = config.read_text()
    config.write_text(text.replace("step: 20", "step: 10"))
    assert extracts(snakemake(folder, "-n"))
    snakemake(folder, "--until", "begin_study")
    config.write_text(text)
    assert not extracts(snakemake(folder, "-n"))


def model_work(folder):
    """The files' inodes, which a job that ran again would change."""
    patterns = ("embeddings/*/*/*.h5", "answers/*/*/*.jsonl", "adapters/*/*/*/*", "work/[cst]*/*/*/*.json")
    paths = (path for pattern in patterns for path in (folder / "results").glob(pattern))
    return {path.stat().st_ino for path in paths if "transfer" not in path.parts}


def keep_its_repairs(folder):
    """By the step that CHANGELOG.md gives."""
    path = folder / "config/config.yaml"
    config = yaml.safe_load(path.read_text())
    config["repair"] |= {"wordings": False, "anchors": False, "step_frames": 8, "llm_learning_rate": 0.001}
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return path


def test_0_2_0_opens_and_goes_on_with_no_model_work_even_if_every_job_is_started_again(tmp_path):
    folder = unpacked("0.2.0", tmp_path)
    study, before = orientprobe.open_study(folder), model_work(folder)
    tables = dict(study.tables)
    keep_its_repairs(folder)
    assert "After the layout repair" in " ".join(study.findings)
    assert study.figure().axes
    assert "GPU-hours" in snakemake(folder, "-n", "--profile", "slurm")
    snakemake(folder, "--forceall", "tables")
    assert model_work(folder) == before
    study = orientprobe.open_study(folder)
    for name, table in tables.items():
        kept = [column for column in table if not re.match("said|.*changed", column)]  # read anew, or dropped
        pd.testing.assert_frame_equal(study.tables[name][kept], table[kept], atol=1e-6, obj=name)
    for kind in ("layout", "llm"):
        assert read_adapter(folder / f"results/adapters/vlm/turns/1/{kind}-0.safetensors")[0].kind == kind
    probe, features = (
        orientprobe.load_probe(folder / "probe.safetensors"),
        study.features("vlm", "turns", pooling="mean"),
    )
    assert np.abs(wrap(probe.predict(features.features[:4]) - probe.predicted)).max() < 1e-3


@pytest.mark.slow
def test_0_2_0_may_be_renamed_along_with_the_upgrade(tmp_path):
    folder = unpacked("0.2.0", tmp_path)
    before, config = model_work(folder), keep_its_repairs(folder)
    config.write_text(config.read_text().replace("  vlm:", "  renamed:").replace("turns", "quarters"))
    for options in (["-n"], ["tables"]):
        assert not re.search("rule (extract|ask|steer|choose|trace|repair):", snakemake(folder, *options))
    assert model_work(folder) == before
    assert set(read_table(folder / "results/tables/trace.tsv").model) == {"renamed"}
