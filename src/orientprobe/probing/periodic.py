"""Probes of the angle modulo a period, for frames that repeat before a full turn.

The usual probe cannot serve there: θ and θ + 180° have opposite sines and cosines, which cancel.
"""

from typing import Any

import numpy as np

from orientprobe.config.limits import MIN_ANGLES
from orientprobe.config.study import ProbeSettings
from orientprobe.core.angles import on_circle
from orientprobe.probing.chance import chance_errors
from orientprobe.probing.probe import fit_folds
from orientprobe.probing.splits import random_fold
from orientprobe.storage.embeddings import Labels
from orientprobe.storage.results import Array, Result


class PeriodicErrors(Result):
    period: float
    errors: Array  # absolute, one a test frame
    chance: Array
    units: Array  # for the bootstrap


def periodic_errors(features: Any, labels: Labels, period: float, settings: ProbeSettings) -> PeriodicErrors | None:
    """Absolute errors on a random split that keeps repeats together. None if too few angles are distinct."""
    stretch = 360 / period
    angle = labels.angle if period == 360 else on_circle(labels.angle * stretch)
    if len(np.unique(angle)) < MIN_ANGLES:
        return None
    fold = random_fold(angle, labels.photo, settings)
    errors = fit_folds(features, angle, [fold])[0].errors
    chance = chance_errors(angle)[fold.test]
    return PeriodicErrors(
        period=period, errors=np.abs(errors) / stretch, chance=chance / stretch, units=angle[fold.test]
    )
