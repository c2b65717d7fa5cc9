"""The tutorial, followed from a wheel, with the clone gone."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.helpers import ROOT


def test_the_tutorial_runs_from_a_wheel(tmp_path):
    clone, installed, folder = tmp_path / "clone", tmp_path / "installed", tmp_path / "my work"
    shutil.copytree(ROOT, clone, symlinks=True, ignore=shutil.ignore_patterns(".*", "results", "studies", "data"))
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", installed, clone], check=True
    )
    shutil.rmtree(clone)
    folder.mkdir()
    path = os.pathsep.join([str(installed / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(*command, ok=True):
        environment = os.environ | {"PYTHONPATH": str(installed), "PATH": path}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert (done.returncode == 0) == ok, done.stderr[-4000:]
        return done.stdout + done.stderr

    printed = ""
    for language, code in re.findall(
        r"```(sh|python|yaml)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL
    ):
        if language == "yaml":
            assert "Models run on GPUs" in run(
                "snakemake", "-n", "--profile", "slurm"
            )  # the config that it starts with
            (folder / "config/config.yaml").write_text(code)
        else:
            printed += run(*(["bash", "-e"] if language == "sh" else [sys.executable]), "-c", code)
            folder = folder.joinpath(*re.findall(r"^cd (.*)", code, re.MULTILINE))

    assert f"The report: {folder / 'results/report.html'}" in printed
    assert "for DINOv2 small" in " ".join(printed.split())
    assert (folder / "upright.pdf").exists() and (folder / "results/figures/overview/overview.pdf").exists()
    assert f"{installed}/orientprobe/pipeline/scripts/report.py" in run("snakemake", "-n", "-p", "--forcerun", "report")
    assert "exists already" in run("orientprobe", "init", ".", ok=False)
