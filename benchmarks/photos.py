"""Thousands of photos: the pooled probe and the plan."""

import time
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from benchmarks.harness import Prepared, agree, measure, report
from benchmarks.pipeline import dry_run_of
from orientprobe.config.study import ProbeSettings
from orientprobe.core.angles import from_plane, to_plane, wrap
from orientprobe.probing.probe import fit_folds
from orientprobe.probing.protocol import Protocol
from orientprobe.probing.ridge import ALPHAS
from orientprobe.probing.splits import Fold, numbered, photo_folds
from orientprobe.stages.probe.spec import ProbeAnalysis
from orientprobe.storage.embeddings import Embeddings, Labels
from orientprobe.storage.writer import Writer

TURNS, BLOCK = 4, 4000


def pooled_features(folder: Path, frames: int, width: int) -> Path:
    """Each photo has content of its own, which hides a weak code for the angle."""
    path, random = folder / f"pooled{frames}x{width}.h5", np.random.default_rng(0)
    angle = (random.uniform(0, 90, (frames // TURNS, 1)) + np.arange(0, 360, 360 / TURNS)).ravel()
    labels = Labels(angle, (np.arange(frames) // TURNS).astype(str), angle, 0 * angle)
    writer = Writer(path, labels, {"encoder@mean": ((width,), np.dtype(np.float32))}, {})
    code = 3 * random.standard_normal((2, width)) / np.sqrt(width)
    for start in range(0, frames, BLOCK):
        content = random.standard_normal((BLOCK // TURNS, width), np.float32).repeat(TURNS, axis=0)
        signal = (to_plane(angle[start : start + BLOCK])[:, None].view(float) @ code).astype(np.float32)
        writer.append({"encoder@mean": signal + content + random.standard_normal(content.shape, np.float32)})
    writer.finish()
    return path


def _folds(stored: Embeddings) -> list[Fold]:
    return photo_folds(stored.labels.angle, numbered(stored.labels.photo, {}).group, ProbeSettings(), many_photos=True)


def _ours(path: Path) -> Prepared:
    stored = Embeddings(path)
    return lambda: fit_folds(stored.features["encoder@mean"], stored.labels.angle, _folds(stored), 20)[0].mae


def _grouped_search(path: Path) -> Prepared:
    """The first fold alone, in float32, scaled once and without shuffles."""
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV, GroupKFold
    from sklearn.preprocessing import StandardScaler

    stored = Embeddings(path)
    features, angle, fold = stored.features["encoder@mean"][:], stored.labels.angle, _folds(stored)[0]
    targets = to_plane(angle)[:, None].view(float).astype(np.float32)

    def work() -> float:
        scaler = StandardScaler().fit(features[fold.train])
        search = GridSearchCV(Ridge(), {"alpha": ALPHAS[::5]}, cv=GroupKFold(3), scoring="neg_mean_squared_error")
        search.fit(scaler.transform(features[fold.train]), targets[fold.train], groups=fold.groups)
        predicted = from_plane(search.predict(scaler.transform(features[fold.test])) @ [1, 1j])
        return float(np.abs(wrap(predicted - angle[fold.test])).mean())

    return work


def pooled(folder: Path) -> None:
    for width, target in ((768, 20), (3072, 5)):
        path = pooled_features(folder, 40_000, width)
        ours, one_fold = measure(_ours, path), measure(_grouped_search, path)
        # The two choose alpha from different grids, on different inner folds.
        errors = f"errors of {ours.result:.2f}° and {one_fold.result:.2f}°, "
        report(
            f"Five folds with 20 shuffles, 40,000 × {width:,}",
            "five times scikit-learn's grouped search on one fold",
            ours,
            one_fold._replace(seconds=5 * one_fold.seconds),
            target,
            errors + agree(100 * abs(ours.result / one_fold.result - 1), 2, "%"),
        )


def _whole_analysis(path: Path) -> Prepared:
    settings = Protocol(poolings=["mean"], by_angle=False, arcs=[], many_photos=True)
    analysis = ProbeAnalysis.model_construct(settings=settings, seed=0, period=None)

    def work() -> float:
        with Embeddings(path) as stored:
            probed = analysis.analyse(stored, path.parent)
        return float(probed.errors(probed.main_splits()["photo"]).mean())

    return work


def million(folder: Path) -> None:
    for frames in (100_000, 1_000_000):
        path = pooled_features(folder, frames, 768)
        found = measure(_whole_analysis, path)
        path.unlink()
        print(
            f"The probe job on {frames:,} × 768, with its learning curve: {found.seconds:.1f} s and {found.gib:.2f} "
            f"GiB (target 4 GiB); error {found.result:.2f}°",
            flush=True,
        )


def plan_photos(folder: Path) -> None:
    (photos := folder / "fifty thousand").mkdir()
    random = np.random.default_rng(0)
    for number in range(50_000):
        (photos / str(number % 100)).mkdir(exist_ok=True)
        Image.fromarray(random.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(
            photos / f"{number % 100}/{number}.jpg"
        )
    time_plans(folder, photos, "50,000 photos")


def time_plans(folder: Path, photos: Path, title: str) -> None:
    config = {
        "models": {"siglip": {"checkpoint": "google/siglip-base-patch16-224"}},
        "sets": {"photos": {"kind": "whole", "image": str(photos), "size": 224, "angles": {"per_photo": TURNS}}},
    }
    (folder / "photos.yaml").write_text(yaml.safe_dump(config))
    for turn in ("first", "second"):
        started = time.perf_counter()
        jobs = dry_run_of(folder, "--configfile", folder / "photos.yaml")()
        print(f"Planning {title}, the {turn} time: {time.perf_counter() - started:.1f} s for {jobs} jobs")
