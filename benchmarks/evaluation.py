"""`evaluate` on a grid of sizes, so that no cliff hides between the solvers."""

from pathlib import Path

import numpy as np

from benchmarks.harness import Prepared, agree, measure, report
from orientprobe import evaluate
from orientprobe.config.study import ProbeSettings
from orientprobe.core.angles import from_plane, to_plane, wrap
from orientprobe.probing.ridge import ALPHAS
from orientprobe.probing.splits import fold_numbers, numbered

SIZES = ((100, 600), (400, 2300), (1000, 600), (1000, 2300), (2000, 600), (2000, 1000), (2000, 2300), (10_000, 600))
LARGEST = (100_000, 600)


def _photos(frames: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, angles and photos, with four angles a photo."""
    random, photo = np.random.default_rng(0), np.arange(frames) // 4
    angle = (random.uniform(0, 90, frames // 4)[photo] + 90 * np.arange(frames)) % 360
    code = to_plane(angle)[:, None].view(float) @ random.standard_normal((2, width)) * 2 / np.sqrt(width)
    content = random.standard_normal((frames // 4, width), np.float32)[photo]
    return (code + content + random.standard_normal(code.shape, np.float32)).astype(np.float32), angle, photo


def _ours(frames: int, width: int) -> Prepared:
    features, angle, photo = _photos(frames, width)
    return lambda: evaluate(features, angle, photo).probes.mae[0]


def _five_folds(frames: int, width: int) -> Prepared:
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    features, angle, photo = _photos(frames, width)
    folds = PredefinedSplit(fold_numbers(numbered(photo.astype(str), {}).group, ProbeSettings()))

    def work() -> float:
        model = make_pipeline(StandardScaler(), RidgeCV(ALPHAS, alpha_per_target=True))
        points = cross_val_predict(model, features, to_plane(angle)[:, None].view(float), cv=folds)
        return np.abs(wrap(from_plane(points @ [1, 1j]) - angle)).mean()

    return work


def _numbers(frames: int, width: int, count: int) -> Prepared:
    features, _, photo = _photos(frames, width)
    numbers = {f"column {index}": features[:, index] + photo % 3 for index in range(count)}
    return lambda: evaluate(features, photos=photo, numbers=numbers).probes.mae[0]


def evaluation(folder: Path) -> None:
    for size in (*SIZES, LARGEST):
        ours, theirs = measure(_ours, *size), measure(_five_folds, *size)
        # RidgeCV chooses alpha by leaving out single frames, whose photo stays in, so its score differs.
        errors = f"errors of {ours.result:.1f}° and {theirs.result:.1f}°"
        report(f"evaluate, {size[0]:,} × {size[1]:,}", "five folds of RidgeCV", ours, theirs, 2, errors)


def targets(folder: Path) -> None:
    for size in ((1000, 2300), (10_000, 600)):
        ten, one = (measure(_numbers, *size, count) for count in (10, 1))
        gap = agree(abs(ten.result - one.result), 1e-4, "")
        report(f"Ten numbers, {size[0]:,} × {size[1]:,}", "one", ten, one, 0.5, gap)
