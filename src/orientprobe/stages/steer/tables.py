"""The effects of steering, and the verdict on them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from orientprobe.jobs.case import PLACE, CaseResults, Row, StageTables
from orientprobe.probing.bootstrap import estimate
from orientprobe.stages.steer.steps import Steered, SteeredPair


def steering_effect(
    probe: np.ndarray, random: np.ndarray, swap: np.ndarray, units: np.ndarray, seed: int
) -> dict[str, Any]:
    """Each array holds one change in log-odds a pair, positive toward the other angle."""
    whole, beyond_random = estimate(swap, units, seed), estimate(probe - random, units, seed)
    conclusive = whole.low > 0
    if not conclusive:
        verdict = "inconclusive"
    else:
        verdict = "used" if beyond_random.low > 0 else "opposed" if beyond_random.high < 0 else "indistinguishable"
    return {
        "n_pairs": len(swap),
        "swap": whole.mean,
        "swap_ci_low": whole.low,
        "swap_ci_high": whole.high,
        "probe": probe.mean(),
        "random": random.mean(),
        "beyond_random_ci_low": beyond_random.low,
        "beyond_random_ci_high": beyond_random.high,
        "probe_share": probe.mean() / whole.mean if conclusive else np.nan,
        "random_share": random.mean() / whole.mean if conclusive else np.nan,
        "verdict": verdict,
        "units": whole.units,
    }


COLUMNS = {
    "steering": f"{PLACE} tap n_pairs swap swap_ci_low swap_ci_high probe random beyond_random_ci_low "
    "beyond_random_ci_high probe_share random_share verdict units",
    "steering_pairs": f"{PLACE} photo angle other_angle log_odds swap probe random step_norm",
}


def rows(case: CaseResults) -> Iterator[Row]:
    for path in case.paths("steer"):
        steered = case.load(path, Steered)
        if kept := [pair for pair in steered.pairs if pair.photo not in case.case.untested_photos]:
            pairs = {name: np.array([getattr(pair, name) for pair in kept]) for name in SteeredPair.model_fields}
            units = pairs["photo"] if len(set(pairs["photo"])) > 1 else np.arange(len(kept))
            effect = steering_effect(pairs["probe"], pairs["random"], pairs["swap"], units, case.seed)
            yield "steering_pairs", {**case.place, **pairs}
            yield "steering", {**case.place, "tap": steered.tap, **effect}
        yield case.provenance("steer", steered.made_by)


TABLES = StageTables(COLUMNS, rows)
