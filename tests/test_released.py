"""A study folder that 0.1.0 made and ran. tests/released/ must never be written again."""

import subprocess
import sys
import tarfile

import h5py
import numpy as np
import pandas as pd
import pytest

import orientprobe
from orientprobe.storage.answers import read_answers
from orientprobe.storage.tables import read_table
from tests.helpers import ROOT

# For so few photos and frames, as CHANGELOG.md says. Likelihoods, and so steering, change too.
RECALIBRATED = ["ci_low", "ci_high", "verdict", "probe_mae", "chance", "difference", "revision"]


@pytest.fixture
def folder(tmp_path):
    with tarfile.open(ROOT / "tests/released/study-0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "study"


def snakemake(folder, *options):
    command = [sys.executable, "-m", "snakemake", *options]
    done = subprocess.run(command, cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout[-4000:]
    return done.stdout


def extracts(listing):
    return "rule extract:" in listing


def test_it_goes_on_with_no_extraction_and_the_same_scores(folder):
    stored = {path: path.read_bytes() for path in folder.glob("results/*/*/*/1.*") if path.is_file()}
    tables = {path: read_table(path) for path in folder.glob("results/tables/*.tsv")}
    assert len(stored) == 8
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


def test_its_files_survive_a_config_that_has_changed_meanwhile(folder):
    config = folder / "config/config.yaml"
    text = config.read_text()
    config.write_text(text.replace("step: 20", "step: 10"))
    assert extracts(snakemake(folder, "-n"))
    snakemake(folder, "--until", "begin_study")
    config.write_text(text)
    assert not extracts(snakemake(folder, "-n"))
