"""Every YAML example in the manual is planned, and every Python example is run."""

import re
import subprocess
import sys
import textwrap

import h5py
import numpy as np
import pandas as pd
import pytest
import yaml

from orientprobe.checkpoints.checkpoint import SHIPPED
from orientprobe.cli import export
from orientprobe.core.files import read_json, write_bytes
from orientprobe.storage.adapters import AdapterFacts, adapter_bytes
from tests.helpers import ROOT, Workflow, many_photos, smooth_features, store
from tests.stages.test_choose import Bench

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "config/README.md", *sorted(ROOT.glob("docs/*.md"))]
RUN_AS_A_WHOLE = (
    "tutorial.md",
    "tutorial-benchmark.md",
    "architecture.md",
)  # by tests of their own, since their examples build on each other
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
# What an example that shows one section is completed with.
SETS = {
    "cat": {"kind": "whole", "image": "sample:cat", "size": 64},
    "turntable": {"kind": "frames", "manifest": "views.csv"},
    "turns": {"kind": "whole", "image": "photos", "angles": [0, 90, 180, 270]},
    "faces": {"kind": "mirrored", "image": "photos", "faces": "right"},
}


def examples(language):
    return [
        pytest.param(code, id=f"{page.name}:{number}")
        for page in PAGES
        for number, code in enumerate(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))
        if page.name not in RUN_AS_A_WHOLE
    ]


@pytest.fixture
def folder(tmp_path):
    """With the files that the examples name."""
    files = [f"photos/{path.name}" for path in sorted(many_photos(tmp_path, 24).iterdir())]
    pd.DataFrame({"file": files, "author": np.arange(24) // 3}).to_csv(tmp_path / "animals.csv", index=False)
    labels = dict.fromkeys(("angle", "azimuth", "height"), 15 * np.arange(24)) | {"facing": ["left", "right"] * 12}
    pd.DataFrame({"file": files} | labels).to_csv(tmp_path / "views.csv", index=False)
    asked = {"image": files, "question": "Is it?", "answer": "yes"}
    pd.DataFrame(asked).to_csv(tmp_path / "bench.tsv", sep="\t", index=False)
    (tmp_path / "cut_outs").symlink_to("photos")
    np.save(tmp_path / "views.npy", np.eye(24))
    angles = np.arange(180.0)
    with h5py.File(tmp_path / "cat.h5", "w") as file:
        file["embeddings"], file["angle"] = smooth_features(angles, 9), angles
    store(tmp_path / "results/embeddings/siglip/cat/1.h5", smooth_features(angles, 9), angles).file.close()
    made_by = {"revision": read_json(SHIPPED)[SMOLVLM.replace("/", "--")]["revision"], "checkpoint": SMOLVLM}
    sizes = {"rank": 1, "seed": 0, "weights": 0, "questions": [], "pictures_seen": []}
    facts = AdapterFacts(kind="combined", shuffled_labels=False, made_by=made_by, settings="", **sizes)
    write_bytes(tmp_path / "results/adapters/smolvlm/turns/1/combined-0.safetensors", adapter_bytes(facts, {}))
    return tmp_path


@pytest.mark.parametrize("text", examples("yaml"))
def test_a_yaml_example_plans(folder, text):
    config = yaml.safe_load(text)
    model = {"checkpoint": SMOLVLM} | ({"choose": ["turns", "faces"]} if "questions" in config else {})
    study = Workflow(folder, {"models": {"m": model}, "sets": SETS} | config)
    assert "rule probe:" in study.run("-n", "--verbose", env={"HF_HUB_OFFLINE": "1"})


@pytest.mark.parametrize("code", examples("python"))
def test_a_python_example_runs(folder, checkpoint, code):
    if "my-repair" in code:
        (own := folder / "repairing").mkdir()
        (training := Bench(checkpoint("smolvlm"), own).training("llm", base_folder=str(checkpoint("smolvlm")))).run()
        export(training.path, folder / "my-repair")
    if "use rule" in code:
        (folder / "Snakefile").write_text(code)
        study = Workflow(folder, {"probes": {"models": {"m": {"checkpoint": SMOLVLM}}, "sets": {"cat": SETS["cat"]}}})
        assert "rule probes_probe:" in study.run("-n", "probes_all", "--snakefile", folder / "Snakefile")
        return
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for promised in re.findall(r"print\(.*\)  # (.*)", code):
        assert promised in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        assert heading in ["", *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)], path
