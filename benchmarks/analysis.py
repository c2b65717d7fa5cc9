"""The probe and substitution, on features of the paper's sizes. Every feature varies, which is our worst case."""

from pathlib import Path

import numpy as np

from benchmarks.harness import Prepared, agree, measure, report
from orientprobe import fit_probe
from orientprobe.config.study import ProbeSettings
from orientprobe.core.angles import from_plane, to_plane, wrap
from orientprobe.probing.probe import fit_folds, primal_weights
from orientprobe.probing.protocol import Protocol
from orientprobe.probing.ridge import ALPHAS
from orientprobe.probing.splits import all_folds, random_fold, random_test_rows
from orientprobe.stages.substitute.run import substitution_curves
from orientprobe.storage.embeddings import Embeddings, Labels
from orientprobe.storage.features import as_floats, read_row, read_stored
from orientprobe.storage.writer import Writer

SIZES = ((180, 3_359_232), (360, 2_949_120))
ANCHOR, TARGETS = 9, (15, 30, 78, 118, 148, 173)


def synthetic(folder: Path, frames: int, width: int, photos: int = 1) -> Path:
    """Waves in the angle plus noise, stored as bfloat16."""
    path = folder / f"{frames}x{width}.h5"
    if not path.exists():
        each, random = frames // photos, np.random.default_rng(0)
        angle = np.tile(np.arange(each) * (1 if each == 180 else 360 / each), photos).astype(float)
        labels = Labels(angle, np.repeat(np.arange(photos), each).astype(str), angle, 0 * angle)
        writer = Writer(path, labels, {"encoder": ((width // 768, 768), np.dtype(np.uint16))}, {})
        speed, phase = random.integers(1, 30, width).astype(np.float32), 7 * random.random(width, np.float32)
        for degrees in angle:
            row = np.sin(speed * np.float32(np.radians(degrees)) + phase) + random.random(width, np.float32)
            writer.append({"encoder": (row.view(np.uint32) >> 16).astype(np.uint16)[None]})
        writer.finish()
    return path


def _ours(path: Path) -> Prepared:
    def work() -> np.ndarray:
        with Embeddings(path) as stored:
            return fit_probe(stored.features["encoder"], stored.labels.angle).predicted

    return work


def _scaled(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Training features, test features, and the training cosines and sines. The baselines get our quick reader too."""
    from sklearn.preprocessing import StandardScaler

    with Embeddings(path) as stored:
        bits, angle = read_stored(stored.features["encoder"]), stored.labels.angle
    tested = np.isin(np.arange(len(angle)), random_test_rows(angle, ProbeSettings()))
    train, test = as_floats(bits[~tested]), as_floats(bits[tested])
    del bits
    scaler = StandardScaler(copy=False)
    return scaler.fit_transform(train), scaler.transform(test), to_plane(angle[~tested])[:, None].view(float)


def _scikit_learn(path: Path) -> Prepared:
    from sklearn.linear_model import RidgeCV

    def work() -> np.ndarray:
        train, test, targets = _scaled(path)
        cos, sin = (RidgeCV(ALPHAS).fit(train, target).predict(test) for target in targets.T)
        return from_plane(cos + 1j * sin)

    return work


def _himalaya(path: Path) -> Prepared:
    from himalaya.kernel_ridge import KernelRidgeCV
    from sklearn.model_selection import KFold

    def work() -> np.ndarray:
        train, test, targets = _scaled(path)
        model = KernelRidgeCV(ALPHAS, cv=KFold(5, shuffle=True, random_state=0), fit_intercept=True)
        return from_plane(model.fit(train, targets.astype(np.float32)).predict(test) @ [1, 1j])

    return work


def _one_product(path: Path) -> Prepared:
    with Embeddings(path) as stored:
        features = as_floats(read_stored(stored.features["encoder"]))
    return lambda: (features @ features.T).shape


def _gap(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.abs(wrap(np.subtract(first, second))).max())


def probe(folder: Path) -> None:
    for frames, width in SIZES:
        path, work = synthetic(folder, frames, width), f"Probe, {frames} × {width:,}"
        ours = measure(_ours, path)
        report(work, "one product in memory", ours, measure(_one_product, path), 0.5, "no result to compare")
        # himalaya solves in the features' float32, which costs it degrees. In float64 it agrees with us.
        for name, baseline, target, limit in (
            ("scikit-learn", _scikit_learn, 50, 0.01),
            ("himalaya", _himalaya, 20, 10),
        ):
            theirs = measure(baseline, path)
            report(work, name, ours, theirs, target, agree(_gap(ours.result, theirs.result), limit, "°"))


def _unchecked(path: Path) -> Prepared:
    stored = Embeddings(path)
    stored.features["encoder"].checksums = None
    return lambda: fit_probe(stored.features["encoder"], stored.labels.angle).predicted


def checksums(folder: Path) -> None:
    for frames, width in SIZES:
        ours, theirs = (measure(side, synthetic(folder, frames, width)) for side in (_ours, _unchecked))
        gap = agree(_gap(ours.result, theirs.result), 0, "°")
        report(f"Probe, {frames} × {width:,}", "the same without checksums", ours, theirs, 0.9, gap)


def _default_splits(path: Path, shared: bool) -> Prepared:
    stored = Embeddings(path)
    folds = all_folds(stored.labels.angle, stored.labels.photo, Protocol())
    passes = (
        [folds]
        if shared
        else [[fold for fold in folds if fold.split == split] for split in dict.fromkeys(fold.split for fold in folds)]
    )

    def work() -> tuple[dict, float]:
        before = _bytes_read()
        probes = [
            probe for each in passes for probe in fit_folds(stored.features["encoder"], stored.labels.angle, each, 20)
        ]
        return {(probe.fold.split, probe.fold.number): probe.predicted for probe in probes}, (
            _bytes_read() - before
        ) / path.stat().st_size

    return work


def _bytes_read() -> int:
    import psutil

    return psutil.Process().io_counters().read_chars


def splits(folder: Path) -> None:
    for frames, width in SIZES:
        ours, theirs = (measure(_default_splits, synthetic(folder, frames, width), shared) for shared in (True, False))
        gap = max(_gap(predicted, theirs.result[0][fold]) for fold, predicted in ours.result[0].items())
        reads = f"; the file is read {ours.result[1]:.1f} times against {theirs.result[1]:.1f}"
        report(
            f"Default splits, {frames} × {width:,}",
            "a pass for each split",
            ours,
            theirs,
            1,
            agree(gap, 0.01, "°") + reads,
        )


def _substitute(path: Path, closed_form: bool) -> Prepared:
    stored = Embeddings(path)
    features = stored.features["encoder"]
    (probe,) = fit_folds(
        features, stored.labels.angle, [random_fold(stored.labels.angle, stored.labels.photo, ProbeSettings())]
    )
    weights, anchor = primal_weights(features, probe), read_row(features, ANCHOR)
    targets, counts = (
        {angle: read_row(features, angle) for angle in TARGETS},
        np.linspace(0, len(anchor), 101).round().astype(int),
    )

    def ours() -> list[np.ndarray]:
        return [curve.predicted[np.isin(curve.n, counts)] for curve in substitution_curves(weights, anchor, targets)]

    def swap_and_predict() -> list[np.ndarray]:
        mean, scale = weights.mean.astype(np.float32), weights.scale.astype(np.float32)
        both = np.stack([weights.standardised.real, weights.standardised.imag]).astype(np.float32)
        by_weight, at_random = (
            np.argsort(-np.abs(both).sum(axis=0)),
            np.random.default_rng(0).permutation(len(anchor)),
        )
        curves = []
        for target in targets.values():
            for order in (by_weight, np.argsort(-np.abs(anchor - target), kind="stable"), at_random):
                swapped, points = target.copy(), []
                for chosen in np.split(order, counts)[:-1]:  # only the features that are new at each point
                    swapped[chosen] = anchor[chosen]
                    points.append(both @ ((swapped - mean) * scale) @ [1, 1j] + weights.intercept)
                curves.append(from_plane(points))
        return curves

    return ours if closed_form else swap_and_predict


def substitution(folder: Path) -> None:
    ours, theirs = (measure(_substitute, synthetic(folder, *SIZES[0]), closed) for closed in (True, False))
    report(
        "Substitution, 18 curves",
        "swapping and predicting",
        ours,
        theirs,
        10,
        agree(_gap(ours.result, theirs.result), 0.05, "°"),
    )
