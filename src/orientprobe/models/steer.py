"""Changes the features inside a running model, and measures what that does to its answer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from orientprobe.models.language import Reading
from orientprobe.models.runner import Pixels, Runner
from orientprobe.models.taps import Tap, resolve_taps
from orientprobe.store import Embeddings


def likelihoods_with(
    runner: Runner, frame: Pixels, tap: Tap, features: torch.Tensor, angles: Sequence[float]
) -> torch.Tensor:
    """[angles]: log-likelihoods when the model goes on from `features` in place of its own."""
    # Inside the tower the cache would skip the tap, or show it only some of the tiles.
    runner.tiles.enabled = tap.place != "tower"
    try:
        with tap.watch(lambda own: features.to(own).reshape(own.shape)):
            return Reading(runner, [frame]).log_likelihoods(angles)[0]
    finally:
        runner.tiles.enabled = True


def steer(
    runner: Runner, stimuli: Embeddings, tap_name: str, plan: Mapping[str, np.ndarray], random_steps: int, seed: int
) -> list[dict[str, Any]]:
    """For each pair, how far each kind of step moves the log-odds toward the other frame's angle."""
    taps = resolve_taps(runner.family, runner.model, [tap_name])
    labels, random, results = stimuli.labels, np.random.default_rng(seed), []
    for (fold, row, other), amounts in zip(
        tqdm(plan["pairs"], unit="pair", mininterval=10), plan["amounts"], strict=True
    ):
        runner.start_photo(stimuli.reference(row))
        frame = runner.pixels(stimuli.picture(row))
        own, swapped = (
            runner.features([pixels], taps)[tap_name].flatten().float().cpu()
            for pixels in (frame, runner.pixels(stimuli.picture(other)))
        )
        deviation, step = plan["deviations"][fold], amounts @ plan["directions"][fold]
        noise = random.standard_normal((random_steps, len(step))) * (deviation > 0)
        noise *= np.linalg.norm(step) / np.linalg.norm(noise, axis=1, keepdims=True).clip(1e-30)
        variants = [own, swapped, *(own + torch.from_numpy(move * deviation) for move in (step, *noise))]
        angles = labels.angle[[row, other]].tolist()
        odds = np.array(
            [likelihoods_with(runner, frame, taps[tap_name], each, angles).diff().item() for each in variants]
        )
        change = odds - odds[0]
        results.append(
            {"photo": labels.photo[row], "angle": angles[0], "other_angle": angles[1], "log_odds": odds[0]}
            | {"swap": change[1], "probe": change[2], "random": change[3:].mean(), "step_norm": np.linalg.norm(step)}
        )
    return results
