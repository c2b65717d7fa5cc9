"""OneVision's features of the paper's whole pictures: a reference and a frame, each as two equal tiles."""

import time
from pathlib import Path

import numpy as np

from benchmarks.analysis import _gap, _ours, _scikit_learn, _substitute
from benchmarks.harness import agree, measure, report
from orientprobe.storage.embeddings import Labels
from orientprobe.storage.parts import Repeats
from orientprobe.storage.writer import Writer

FRAMES, TILE, BATCH = 180, 729 * 1152, 20


def _rows() -> np.ndarray:
    """Waves in the angle plus noise, in bfloat16."""
    random = np.random.default_rng(0)
    speed, phase = random.integers(1, 30, TILE).astype(np.float32), 7 * random.random(TILE, np.float32)
    rows = np.empty((FRAMES, 4, TILE), np.uint16)
    for degrees in range(FRAMES):
        tile = np.sin(speed * np.float32(np.radians(degrees)) + phase) + random.random(TILE, np.float32)
        rows[degrees, 2:] = tile.view(np.uint32) >> 16
    rows[:, :2] = rows[0, 2]
    return rows


def _write(path: Path, rows: np.ndarray, repeats: Repeats) -> str:
    angle = np.arange(float(FRAMES))
    labels, start = Labels(angle, np.full(FRAMES, "photo"), angle, 0 * angle), time.perf_counter()
    writer = Writer(path, labels, {"encoder": ((4, 729, 1152), rows.dtype)}, {}, repeats={"encoder": repeats})
    for batch in np.split(rows, FRAMES // BATCH):
        writer.append({"encoder": batch})
        writer.commit()
    writer.finish()
    return f"{path.stat().st_size / FRAMES / 1e6:.2f} MB a frame, {FRAMES / (time.perf_counter() - start):.0f} frames/s"


def two_images(folder: Path) -> None:
    path, whole, rows = folder / "parts.h5", folder / "whole.h5", _rows()
    print(f"Writing in parts: {_write(path, rows, Repeats(2, 2))}. Whole rows: {_write(whole, rows, Repeats())}")
    del rows
    ours, theirs = measure(_ours, path), measure(_scikit_learn, whole)
    gap = agree(_gap(ours.result, theirs.result), 0.01, "°")
    report("Probe, two images", "scikit-learn", ours, theirs, 100, gap)
    ours, theirs = (measure(_substitute, path, closed) for closed in (True, False))
    gap = agree(_gap(ours.result, theirs.result), 0.05, "°")
    report("Substitution, two images", "swapping and predicting", ours, theirs, 10, gap)
