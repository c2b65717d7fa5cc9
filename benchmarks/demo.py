"""The demo's time outside the models' forward passes, beside that of release 0.1.0. It needs this clone's history."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from orientprobe.hardware import threads
from orientprobe.storage.tables import read_table
from tests.helpers import ROOT

RELEASE = "c998047"


def _seconds_outside(checkout: Path, study: Path, *options: str) -> float:
    passes = study.with_suffix(".txt")
    paths = os.pathsep.join([str(ROOT / "benchmarks/timed_passes"), str(checkout / "src")])
    environment = os.environ | {"PYTHONPATH": paths, "PASSES_FILE": str(passes), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-m", "snakemake", "--directory", str(study), *options]
    subprocess.run([*command, "--dry-run"], cwd=checkout, env=environment, check=True, capture_output=True)
    start = time.perf_counter()
    subprocess.run(command, cwd=checkout, env=environment, check=True, capture_output=True)
    seconds, inside = time.perf_counter() - start, np.loadtxt(passes).sum() / threads()
    probes = len(read_table(study / "results/tables/probes.tsv"))
    print(f"    {study.name}: {seconds:.0f} s, of which {seconds - inside:.0f} s outside; {probes} scores", flush=True)
    return seconds - inside


def demo(folder: Path) -> None:
    # So that neither side downloads, or is the first to read torch from the disk.
    fetch = [sys.executable, "-m", "snakemake", "--until", "download", "--directory", str(folder / "weights")]
    subprocess.run(fetch, cwd=ROOT, check=True, capture_output=True)
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, release := folder / "release"], check=True)
    subprocess.run(["git", "checkout", "--quiet", RELEASE], cwd=release, check=True)
    released = _seconds_outside(release, folder / "released")
    same_study = _seconds_outside(ROOT, folder / "same-study", "--configfile", str(release / "config/config.yaml"))
    todays = _seconds_outside(ROOT, folder / "current")
    print(f"The demo of 0.1.0 outside its encoders: {released / same_study:.2f}× as fast as in 0.1.0 (target 2×)")
    print(f"Today's larger demo, beside that: {released / todays:.2f}× as fast")
