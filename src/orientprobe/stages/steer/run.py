"""Changes the features inside a running model, and measures what that does to its answer."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import torch

from orientprobe.answers.forms import Form, angle_form
from orientprobe.core.progress import counted
from orientprobe.models.batching import Feed
from orientprobe.models.device import if_it_fits
from orientprobe.models.language import Reading
from orientprobe.models.runner import Images, Runner
from orientprobe.models.taps import Tap, resolve_taps
from orientprobe.stages.steer.spec import Steer
from orientprobe.stages.steer.steps import Steered, SteeredPair, Steps
from orientprobe.stimuli.frames import Frames

FORM_TOKENS = 64  # of the model's own answer, in which to look for the angle that it names


def likelihoods_with(runner: Runner, images: Images, tap: Tap, features: torch.Tensor, form: Form) -> torch.Tensor:
    """[angles]: log-likelihoods when the model goes on from `features` in place of its own."""
    # Inside the tower the cache would skip the tap, or show it only some of the tiles.
    cache = runner.tiles.disabled() if tap.place == "tower" else nullcontext()
    with cache, tap.watch(lambda own: features.to(own).reshape(own.shape)):
        return Reading.of(runner, [images]).log_likelihoods([form])[0]


def run(spec: Steer, results: Path, output: Path) -> None:
    runner, steps = Runner.load(spec.setup), Steps.load(results / spec.directions)
    pairs = steer(runner, Frames(spec.recipe), spec.tap, steps, spec.random_steps, spec.seed)
    Steered(tap=spec.tap, pairs=pairs, made_by=runner.provenance(), settings=spec.store_key).save(output)


def steer(
    runner: Runner, frames: Frames, tap_name: str, steps: Steps, random_steps: int, seed: int
) -> list[SteeredPair]:
    """For each pair, how far each kind of step moves the log-odds toward the other frame's angle."""
    taps = resolve_taps(runner.family, runner.model, [tap_name])
    labels, random, results = frames.labels, np.random.default_rng(seed), []
    feed = Feed(runner, frames, partial(runner.prime, taps=taps))

    def features(images: Images) -> torch.Tensor:
        return if_it_fits(lambda: runner.features([images], taps)[tap_name].flatten().float().cpu())

    def own_form(images: Images, angles: Sequence[float]) -> Form:
        reading = Reading.of(runner, [images])
        return angle_form(reading.answers(FORM_TOKENS)[0].text, angles, reading.prompt.space).without_thoughts()

    def log_odds(images: Images, given: torch.Tensor, form: Form) -> float:
        return if_it_fits(lambda: likelihoods_with(runner, images, taps[tap_name], given, form).diff().item())

    for (fold, row, other), amounts in zip(counted(steps.pairs, "pairs", len(steps.pairs)), steps.amounts, strict=True):
        feed.prime(row)
        images = feed.prepare(row).images
        own, swapped = features(images), features(feed.prepare(other).images)
        deviation, step = steps.deviations[fold], amounts @ steps.directions[fold]
        noise = random.standard_normal((random_steps, len(step))) * (deviation > 0)
        noise *= np.linalg.norm(step) / np.linalg.norm(noise, axis=1, keepdims=True).clip(1e-30)
        variants = [own, swapped, *(own + torch.from_numpy(move * deviation) for move in (step, *noise))]
        angles = labels.angle[[row, other]].tolist()
        form = if_it_fits(partial(own_form, images, angles))
        odds = np.array([log_odds(images, variant, form) for variant in variants])
        change = odds - odds[0]
        results.append(
            SteeredPair(
                photo=labels.photo[row],
                angle=angles[0],
                other_angle=angles[1],
                log_odds=odds[0],
                swap=change[1],
                probe=change[2],
                random=change[3:].mean(),
                step_norm=float(np.linalg.norm(step)),
            )
        )
    return results
