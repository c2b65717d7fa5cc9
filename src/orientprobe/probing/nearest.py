"""The control that copies the nearest training frame's angle."""

import numpy as np

from orientprobe.core.angles import on_circle, wrap
from orientprobe.probing.fitted import Probe


def nearest_frame(angles: np.ndarray, probe: Probe) -> np.ndarray:
    """Copy the nearest training frame's angle.

    Nearest in angle, except for a held-out photo: other photos have its very angle, so there it is nearest in features.
    """
    if probe.fold.split == "photo":
        return on_circle(angles[probe.most_alike])
    known = np.unique(on_circle(angles[probe.fold.train]))
    above = np.searchsorted(known, on_circle(angles[probe.fold.test]))
    neighbours = known[np.stack([above - 1, above % len(known)])]
    return np.choose(np.abs(wrap(neighbours - angles[probe.fold.test])).argmin(axis=0), neighbours)
