"""What a user waits for around the model, through Snakemake and through Python, on a small and a large study."""

from pathlib import Path

import numpy as np
import pandas as pd

import orientprobe
from benchmarks.harness import Stopwatch, agree
from tests.helpers import Workflow, many_photos, smooth_features

ANGLES, WIDTH = list(range(0, 360, 45)), 1000
PHOTOS = (37, 370, 3700)


def _waits(folder: Path, photos: int) -> dict[str, float]:
    timed = Stopwatch()
    pictures = {"kind": "whole", "image": "photos", "size": 96, "angles": ANGLES}
    labelled = {"file": "mine.npy", "labels": "rows.csv"}
    workflow = Workflow(folder, {"features": {"mine": {"scenes": labelled}}, "sets": {"scenes": pictures}})
    names = sorted(path.name for path in many_photos(folder, photos, side=160).iterdir())
    (folder / "rows.csv").write_text(
        "photo,angle\n" + "".join(f"{name},{angle}\n" for name in names for angle in ANGLES)
    )
    np.save(folder / "mine.npy", smooth_features(np.tile(ANGLES, photos), WIDTH, noise=5).astype(np.float32))
    timed("snakemake -n", lambda: workflow.run("-n"))
    timed("snakemake", workflow.run)
    timed("snakemake, with nothing to do", workflow.run)

    study = orientprobe.open_study(folder)
    features, frames = timed("study.features", lambda: study.features("mine", "scenes"))
    timed("study.tables, all", lambda: list(study.tables.values()))
    timed("study.findings", lambda: study.findings)
    timed("study.figure", study.figure)
    result = timed("evaluate", lambda: orientprobe.evaluate(features, frames.angle, frames.photo, groups=frames.group))
    probe = timed("fit_probe", lambda: orientprobe.fit_probe(features, frames.angle, test=[], groups=frames.group))
    timed("probe.save", lambda: probe.save(folder / "probe.safetensors"))
    timed("load_probe and predict", lambda: orientprobe.load_probe(folder / "probe.safetensors").predict(features))
    ours, tabled = (table.query("source == 'trained'").mae.max() for table in (result.probes, study.tables["probes"]))
    print(f"{photos:,} photos, evaluate beside the tables: {agree(abs(ours - tabled), 0.01, '°')}", flush=True)
    return timed.seconds


def interfaces(folder: Path) -> None:
    waits = {f"{photos:,} photos": _waits(folder / f"study of {photos}", photos) for photos in PHOTOS}
    print(f"Seconds, with {len(ANGLES)} angles and {WIDTH:,} features:\n{pd.DataFrame(waits).round(2)}")
