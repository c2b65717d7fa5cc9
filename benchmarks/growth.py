"""How time and memory grow at ten times the usual size."""

from pathlib import Path

import numpy as np
import yaml

from benchmarks.analysis import _ours, synthetic
from benchmarks.harness import Prepared, Timing, measure
from benchmarks.models import _extract, _whole
from benchmarks.pipeline import timed_dry_run
from orientprobe.checkpoints.setup import Setup
from orientprobe.config.study import ProbeSettings
from orientprobe.probing.probe import fit_folds
from orientprobe.probing.splits import photo_folds
from orientprobe.storage.embeddings import Embeddings
from tests.checkpoints import build


def _compare(what: str, needs: int, usual: Timing, larger: Timing, memory: bool = True) -> None:
    peaks = f"; {usual.gib:.2f} to {larger.gib:.2f} GiB" if memory else ""
    print(
        f"10× {what}: {larger.seconds / usual.seconds:.1f}× the time ({usual.seconds:.2f} to {larger.seconds:.2f} "
        f"s; the work is {needs}×){peaks}",
        flush=True,
    )


def _plan(folder: Path, models: int, sets: int) -> Timing:
    config = {
        "models": {f"m{index}": {"checkpoint": "google/siglip-base-patch16-224"} for index in range(models)},
        "sets": {f"s{index}": {"kind": "whole", "image": "sample:cat"} for index in range(sets)},
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(config))
    return timed_dry_run(folder, "--configfile", folder / "study.yaml")


def _held_out_photos(path: Path) -> Prepared:
    stored = Embeddings(path)
    folds = photo_folds(stored.labels.angle, stored.labels.photo, ProbeSettings())
    return lambda: np.mean(
        [probe.mae for probe in fit_folds(stored.features["encoder"], stored.labels.angle, folds, 20)]
    )


def growth(folder: Path) -> None:
    usual = measure(_ours, synthetic(folder, 180, 301_056))
    _compare("features, probe", 10, usual, measure(_ours, synthetic(folder, 180, 3_010_560)))
    _compare("frames, probe", 100, usual, measure(_ours, synthetic(folder, 1800, 301_056)))
    setup = Setup(folder=str(build("llava15", folder / "tiny")))
    _compare(
        "frames, stimuli and extraction",
        10,
        *(measure(_extract, folder, _whole(count), setup) for count in (180, 1800)),
    )
    usual = _plan(folder, 4, 9)
    _compare("sets, dry run", 10, usual, _plan(folder, 4, 90), memory=False)
    _compare("models, dry run", 10, usual, _plan(folder, 40, 9), memory=False)
    many = measure(_held_out_photos, synthetic(folder, 7200, 24_576, photos=200))
    print(
        f"200 photos × 36 angles × 24,576 features, 5 folds: {many.seconds:.0f} s, {many.gib:.2f} GiB, error "
        f"{many.result:.2f}°"
    )
