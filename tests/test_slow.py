"""Checks too long for CI. Run by `make test-slow`."""

import shutil
import subprocess
import tomllib
import venv

import numpy as np
import pytest
import yaml
from packaging.requirements import Requirement
from PIL import Image

from orientprobe.stimuli.samples import sample_path
from tests.checkpoints import PAPER
from tests.choice_study import make_choice_study
from tests.helpers import CAT, ROOT, Workflow
from tests.small_study import make_small_study

pytestmark = pytest.mark.slow


def test_the_papers_whole_grid_on_tiny_checkpoints(checkpoint, tmp_path):
    config = yaml.safe_load((ROOT / "config/paper.yaml").read_text())
    (tmp_path / "data").mkdir()
    stand_ins = ["cat", "astronaut", "rocket", "china", "coffee", "flower", "camera", "coins", "clock"]
    for file, name in zip(config["origins"], stand_ins, strict=True):
        picture = Image.open(sample_path(name)).convert("RGB").resize((500, 375))
        if file.endswith(".png"):
            picture.putalpha(Image.fromarray(np.asarray(Image.radial_gradient("L").resize(picture.size)) < 170))
        picture.save(tmp_path / file)
    for name, model in config["models"].items():
        model |= {"checkpoint": str(checkpoint(name)), "max_new_tokens": 4, "candidates": [0, 90]}
        model["taps"] = [tap.replace(".23.", ".2.") for tap in model.get("taps", ["encoder"])]
    for pictures in config["sets"].values():
        pictures["angles"] = {"step": 18 if pictures["kind"] == "blended" else 9}
    study = Workflow(tmp_path, config)
    study.run()
    probes = study.table("probes").query("source == 'trained' and split == 'random' and tap == 'encoder'")
    assert probes.model.value_counts().to_dict() == dict(zip(PAPER, (9, 9, 51, 51), strict=True))
    assert len(study.table("answers")) == 36
    assert len(study.table("transfer").query("tap == 'encoder'")) == 2 * 3 * (3 + 4 * 3 + 3 * 3)
    assert (study.results / "report.html").read_text().count("<th>published ") >= 11


@pytest.mark.skipif(not shutil.which("conda"), reason="needs conda")
def test_conda_environments_give_the_same_scores(checkpoint, tmp_path):
    config = {"models": {"m": {"checkpoint": str(checkpoint("qwen")), "max_new_tokens": 2}}, "sets": {"cat": CAT}}
    with_conda, with_pip = Workflow(tmp_path / "conda", config), Workflow(tmp_path / "pip", config)
    assert "Activating conda environment" in with_conda.run("--sdm", "conda")
    with_pip.run("tables")
    np.testing.assert_allclose(with_conda.table("probes").mae, with_pip.table("probes").mae, atol=0.01)


def test_the_lowest_accepted_versions_run_a_study(tmp_path):
    accepted = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    lowest = [
        f"{each.name}=={bound.version}" for each in accepted for bound in each.specifier if bound.operator == ">="
    ]
    (tmp_path / "lowest.txt").write_text("\n".join(lowest))
    venv.create(tmp_path / "venv", with_pip=True)
    python = tmp_path / "venv/bin/python"
    subprocess.run([python, "-m", "pip", "install", "-q", "-c", tmp_path / "lowest.txt", ROOT], check=True)
    for name, make in (("small", make_small_study), ("choices", make_choice_study)):
        ours, theirs = make(tmp_path / name), make(tmp_path / f"lowest {name}")
        for study in (ours, theirs):
            for model in study.config["models"].values():
                model |= {"dtype": "float32", "untrained": False}  # a twin's weights differ between versions
        ours.run("tables")
        done = subprocess.run([python, *theirs.command()[1:]], cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
        expected, found = (study.table("probes").query("source == 'trained'").mae for study in (ours, theirs))
        np.testing.assert_allclose(found, expected, atol=0.5)
