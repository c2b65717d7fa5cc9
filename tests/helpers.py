import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import yaml

from orientprobe.config import Study
from orientprobe.files import FileMemo
from orientprobe.stimuli.frames import Frames
from orientprobe.stimuli.survey import Survey
from orientprobe.stimuli.write import write_frames
from orientprobe.store import Embeddings, Labels, Writer
from orientprobe.tables.tsv import read_table

ROOT = Path(__file__).parents[1]
PRETEND_CUDA = {"PYTHONPATH": os.pathsep.join([str(ROOT / "tests/pretend_cuda"), os.environ.get("PYTHONPATH", "")])}
CAT = {"kind": "whole", "image": "sample:cat", "size": 48, "angles": {"step": 9}}


def recipes(pictures, folder=Path()):
    study = Study.model_validate({"models": {"m": {"checkpoint": "x"}}, "sets": {"s": pictures}})
    survey = Survey([folder], FileMemo(folder / "no-memo.json"))
    found = survey.recipes("s", study.sets["s"])
    assert not survey.missing
    return found


def frames(pictures, folder=Path(), scale="1"):
    """[frames, height, width, 3] of a set's first photo."""
    drawn = Frames(recipes(pictures, folder)[scale])
    return np.stack([drawn.picture(row) for row in np.flatnonzero(drawn.photo_of == 0)])


def stimuli(folder, pictures):
    return Frames(recipes(pictures, folder)["1"])


def stored_pixels(folder, pictures):
    write_frames(recipes(pictures, folder)["1"], folder / "stimuli.h5")
    return Embeddings(folder / "stimuli.h5")


def labels(angle, photo=None):
    angle = np.asarray(angle, dtype=float)
    return Labels(angle, np.array(["p"] * len(angle)) if photo is None else photo, angle, 0 * angle)


def store(path, features, angle):
    writer = Writer(path, labels(angle), {"encoder": (features.shape[1:], features.dtype)}, {})
    writer.append({"encoder": features})
    writer.finish()
    return Embeddings(path)


def smooth_features(angles, width, noise=0.1, seed=0):
    random = np.random.default_rng(seed)
    phases = np.radians(angles)[:, None] * random.integers(1, 5, width) + random.uniform(0, 7, width)
    return np.sin(phases) + noise * random.standard_normal((len(angles), width))


class Workflow:
    """A study folder, run through the real `snakemake` command."""

    def __init__(self, folder, config=None):
        self.folder, self.results = folder, folder / "results"
        self.options = []
        folder.mkdir(parents=True, exist_ok=True)
        self.config = config or yaml.safe_load((folder / "study.yaml").read_text())

    def command(self, *options):
        (self.folder / "study.yaml").write_text(yaml.safe_dump(self.config, sort_keys=False))
        where = ["--configfile", self.folder / "study.yaml", "--directory", self.folder]
        return [sys.executable, "-m", "snakemake", *options, *self.options, *where]

    def run(self, *options, ok=True, cwd=ROOT, env=None, **more):
        done = subprocess.run(
            self.command(*options), cwd=cwd, env=os.environ | (env or {}), text=True,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **more,
        )  # fmt: skip
        assert (done.returncode == 0) == ok, done.stdout[-6000:]
        return done.stdout

    def planned(self, **more):
        """The first output of each job that a dry run lists, below results/."""
        return set(re.findall(r"^    output: results/([^,\s]+)", self.run("-n", **more), re.MULTILINE))

    def table(self, name):
        return read_table(self.results / "tables" / f"{name}.tsv")

    def tables(self):
        return {path.name: path.read_text() for path in (self.results / "tables").glob("*.tsv")}
