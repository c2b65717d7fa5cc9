"""Arithmetic on angles: degrees, clockwise."""

import numpy as np
from numpy.typing import ArrayLike


def wrap(difference: ArrayLike, period: float = 360) -> np.ndarray:
    """Bring a difference into ±period/2."""
    return (np.asarray(difference, dtype=float) + period / 2) % period - period / 2


def on_circle(angles: ArrayLike) -> np.ndarray:
    """Give -10, 350 and 710 one value, so that repeats compare equal."""
    return np.round(np.round(np.asarray(angles, dtype=float) % 360, 6) % 360, 6)


def to_plane(angles: ArrayLike) -> np.ndarray:
    """cos + i sin: the probe's two targets as one number."""
    return np.exp(1j * np.radians(np.asarray(angles, dtype=float)))


def from_plane(points: ArrayLike) -> np.ndarray:
    return np.degrees(np.angle(np.asarray(points, dtype=complex))) % 360


def covered_arc(angles: ArrayLike) -> tuple[float, float]:
    """The start and width of the arc that a set covers: (0, 180) for 0, 1, … 179."""
    distinct = np.unique(on_circle(angles))
    gaps = np.diff(distinct, append=distinct[0] + 360)
    step, widest = float(np.median(gaps)), int(gaps.argmax())
    if gaps[widest] <= max(2 * step, 10):
        return float(distinct[0]), 360.0
    return float(distinct[(widest + 1) % len(distinct)]), round(360 - float(gaps[widest]) + step, 6)
