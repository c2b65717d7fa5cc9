"""The steps that make a probe read another angle, and what is stored of their effects."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from orientprobe.core.angles import to_plane, wrap
from orientprobe.probing.fitted import Solved
from orientprobe.probing.probe import primal_weights
from orientprobe.storage.embeddings import Labels
from orientprobe.storage.results import Array, Result

PAIR_GAP = 90  # degrees between a pair's frames, or as near as the set allows


class Steps(Result):
    """A pair's step, in standardised features, is `amounts[pair] @ directions[fold]`.

    It is the shortest step after which the probe gives the other angle's cosine and sine.
    """

    pairs: Array  # [pairs, 3]: the fold, the frame's row, and the other frame's
    amounts: Array  # [pairs, 2]
    directions: Array  # [folds, 2, features]
    deviations: Array  # [folds, features]


class SteeredPair(Result):
    """`swap`, `probe` and `random` are changes in the log-odds, positive toward the other angle."""

    photo: str
    angle: float
    other_angle: float
    log_odds: float
    swap: float
    probe: float
    random: float
    step_norm: float


class Steered(Result):
    tap: str
    pairs: list[SteeredPair]
    made_by: dict[str, Any]
    settings: str = ""  # the job's key. 0.1.0 stored none


def choose_pairs(labels: Labels, probes: Sequence[Solved], count: int, seed: int) -> list[tuple[int, int, int]]:
    """(fold, row, other row): a test frame, and a frame of the same photo a quarter turn away."""
    random = np.random.default_rng(seed)
    tested = [(index, int(row)) for index, probe in enumerate(probes) for row in probe.fold.test]
    pairs = []
    for pick in sorted(random.permutation(len(tested))[:count]):
        fold, row = tested[pick]
        others = random.permutation(np.flatnonzero(labels.photo == labels.photo[row]))
        gaps = np.abs(wrap(labels.angle[others] - labels.angle[row]))
        if gaps.any():
            pairs.append((fold, row, int(others[np.where(gaps > 0, np.abs(gaps - PAIR_GAP), np.inf).argmin()])))
    return pairs


def steering_steps(features: Any, labels: Labels, probes: Sequence[Solved], count: int, seed: int) -> Steps:
    pairs = choose_pairs(labels, probes, count, seed)
    directions, deviations, inverses = [], [], []
    for probe in probes:
        weights = primal_weights(features, probe)
        both = np.stack([weights.standardised.real, weights.standardised.imag])
        inverses.append(np.linalg.pinv(both @ both.T))
        directions.append(both.astype(np.float32))
        deviations.append(np.divide(1, weights.scale, out=np.zeros(both.shape[1], np.float32), where=weights.scale > 0))
    amounts = []
    for fold, row, other in pairs:
        gap = to_plane(labels.angle[other]) - probes[fold].points[probes[fold].fold.test == row][0]
        amounts.append(inverses[fold] @ [gap.real, gap.imag])
    return Steps(
        pairs=np.array(pairs),
        amounts=np.array(amounts),
        directions=np.stack(directions),
        deviations=np.stack(deviations),
    )
