"""The tutorials, followed from a wheel, with the clone gone."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from orientprobe.storage.tables import read_table
from tests.helpers import ROOT


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    clone, installed = tmp_path_factory.mktemp("clone") / "clone", tmp_path_factory.mktemp("installed")
    shutil.copytree(ROOT, clone, symlinks=True, ignore=shutil.ignore_patterns(".*", "results", "studies", "data"))
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", installed, clone], check=True
    )
    shutil.rmtree(clone)
    return installed


class Reader:
    def __init__(self, installed, folder):
        path = os.pathsep.join([str(installed / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
        self.environment, self.folder = os.environ | {"PYTHONPATH": str(installed), "PATH": path}, folder
        folder.mkdir()

    def run(self, *command, ok=True):
        done = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        assert (done.returncode == 0) == ok, done.stderr[-4000:]
        return done.stdout + done.stderr

    def follow(self, page):
        printed = ""
        for language, code in re.findall(r"```(sh|python|yaml)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
            if language == "yaml":
                (self.folder / "config/config.yaml").write_text(code)
            else:
                printed += self.run(*(["bash", "-e"] if language == "sh" else [sys.executable]), "-c", code)
                self.folder = self.folder.joinpath(*re.findall(r"^cd (.*)", code, re.MULTILINE))
        return printed


def test_from_photos_to_a_figure(installed, tmp_path):
    printed = (reader := Reader(installed, tmp_path / "my work")).follow("docs/tutorial.md")
    assert f"The report: {reader.folder / 'results/report.html'}" in printed
    assert "for DINOv2 small" in " ".join(printed.split())
    for made in ("upright.pdf", "results/figures/overview/overview.pdf", "straightened/sideways.jpg"):
        assert (reader.folder / made).exists()
    planned = reader.run("snakemake", "-n", "-p", "--forcerun", "report")
    assert f"{installed}/orientprobe/pipeline/scripts/report.py" in planned
    assert "exists already" in reader.run("orientprobe", "init", ".", ok=False)
    reader.run("orientprobe", "init", "new")
    assert "Models run on GPUs" in reader.run("bash", "-c", "cd new && snakemake -n --profile slurm")


def test_a_benchmarks_table(installed, tmp_path):
    (reader := Reader(installed, tmp_path / "my work")).follow("docs/tutorial-benchmark.md")
    scores = read_table(reader.folder / "results/tables/choices.tsv").set_index(["reader", "category"]).accuracy
    assert scores["answer", "content"] > max(0.8, scores["no_image", "content"])
