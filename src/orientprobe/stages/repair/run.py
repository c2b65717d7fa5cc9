"""Trains an adapter to answer closed questions, and to answer unrelated ones as before."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TypeVar

import numpy as np
import torch

from orientprobe.config.limits import PASS_TOKENS
from orientprobe.core.errors import StudyError
from orientprobe.core.files import fingerprint, partial_path, partials, write_bytes
from orientprobe.core.progress import counted
from orientprobe.models.adapters import add_adapter
from orientprobe.models.device import Batches
from orientprobe.models.image_tokens import ImageTokens, open_tokens
from orientprobe.models.language import Prompt, finite
from orientprobe.models.loading import four_bit_layers, keep_unpacked
from orientprobe.models.packing import after_image
from orientprobe.models.runner import Runner
from orientprobe.models.training import spare_memory
from orientprobe.stages.choose.own_questions import OWN
from orientprobe.stages.repair.anchors import Anchor, anchors_by_row, as_arrays, from_arrays
from orientprobe.stages.repair.lessons import Lessons
from orientprobe.stages.repair.loss import Loss, packed_loss
from orientprobe.stages.repair.readout import fit_probe
from orientprobe.stages.repair.spec import Repair
from orientprobe.storage.adapters import AdapterFacts, AdapterShape, Epoch, adapter_bytes, read_adapter

Outcome = TypeVar("Outcome")
PACKED_TEXT = 120  # tokens that a frame's questions and anchors usually take
FLOAT16_LOSS_SCALE = 2.0**16  # without it, most gradients are too small for float16 to hold
WARM_UP = 0.1  # of the steps
SAVE_SECONDS = 60


def learning_rate_factor(step: int, steps: int) -> float:
    """Up in a line, and down along a cosine."""
    return min(1, (step + 1) / (WARM_UP * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


class Training:
    def __init__(self, tokens: ImageTokens, spec: Repair, path: Path) -> None:
        self.tokens, self.spec, self.path, runner = tokens, spec, path, tokens.runner
        keep_unpacked(four_bit_layers(runner.model))
        torch.manual_seed(spec.seed)
        shape = AdapterShape(kind=spec.kind, rank=spec.rank, llm_rank=spec.llm_rank, classes=spec.classes)
        self.weights = add_adapter(runner, shape)
        self.trained = {name: weight for name, weight in self.weights.items() if weight.requires_grad}
        by_rate: dict[float, list[torch.Tensor]] = {}
        for name, weight in self.trained.items():
            is_added_lora = spec.kind == "combined" and "lora_" in name
            by_rate.setdefault(spec.llm_learning_rate if is_added_lora else spec.learning_rate, []).append(weight)
        self.optimiser = torch.optim.AdamW([{"params": each, "peak_rate": rate} for rate, each in by_rate.items()])
        self.lessons = Lessons(tokens, spec)
        assert spec.recipe.size
        tokens.take_size(spec.recipe.size)  # again, now that the residual needs its places
        count = after_image(runner, tokens.prompt("?")) + PACKED_TEXT
        self.passes = Batches(max(1, PASS_TOKENS[runner.device.type] // count))
        self.loss_scale = FLOAT16_LOSS_SCALE if runner.model.dtype == torch.float16 else 1.0
        photos = spec.recipe.labels().photo[spec.train + spec.validation]
        self.facts = AdapterFacts(
            **dict(shape),
            seed=spec.seed,
            shuffled_labels=spec.shuffled_labels,
            weights=sum(weight.numel() for weight in self.weights.values()),
            questions=[*([OWN] if spec.own else []), *(question.name for question in spec.questions)],
            pictures_seen=spec.recipe.digests(set(photos)),
            made_by=runner.provenance(),
            settings=spec.store_key,
            prompts=[question.orders[0].prompt for question in self.lessons.questions],
            anchors=len(spec.anchors),
            frame_size=spec.recipe.size,
            places=_places(tokens),
            base_folder=spec.base_folder,
        )
        self.attempt = fingerprint([spec.store_key, self.facts.made_by])
        self.anchors = self._anchors() if spec.anchors else {}
        spare_memory(runner, count)  # only now, since generating needs its cache
        self.best: dict[str, np.ndarray] = {}
        self.losses: list[float] = []  # of this epoch's steps
        self._saved: Path | None = None

    def _anchors(self) -> Mapping[int, list[Anchor]]:
        """Kept for a later attempt, since they take about as long as half an epoch."""
        spec, key = self.spec, fingerprint([self.attempt, "anchors"])
        for _, arrays in self._intact(key):
            return from_arrays(arrays)
        found = anchors_by_row(self.tokens, spec.train + spec.validation, spec.anchors, spec.seed)
        partial_path(self.path, key).write_bytes(adapter_bytes(self.facts, as_arrays(found)))
        return found

    def _intact(self, key: str) -> Iterator[tuple[AdapterFacts, dict[str, np.ndarray]]]:
        """What earlier attempts left under this key."""
        for file in partials(self.path, key):
            with suppress(StudyError, OSError):  # a kill can tear one
                yield read_adapter(file)

    def loss(self, start: Prompt, rows: Sequence[int], epoch: int) -> Loss:
        lessons, anchors = [self.lessons.of(row, epoch) for row in rows], [self.anchors.get(row, []) for row in rows]
        return packed_loss(self.tokens, start, rows, lessons, anchors)

    def _in_passes(self, rows: Sequence[int], epoch: int, use: Callable[[Loss], Outcome]) -> Iterator[Outcome]:
        """Frames of like length share a pass, so that little of it is padding."""

        def length(row: int) -> int:
            exchanges = [*self.lessons.of(row, epoch), *(each.exchange for each in self.anchors.get(row, []))]
            return sum(len(question) + len(answer) for question, answer in exchanges)

        for run in self.tokens.runs(sorted(rows)):
            loss_of, by_length = partial(self.loss, self.tokens.prompt("?"), epoch=epoch), sorted(run, key=length)
            yield from (each for _, each in self.passes.run(by_length, lambda part: use(loss_of(part))))  # noqa: B023

    def _steps(self, epoch: int) -> list[list[int]]:
        """A photo's frames stay together, so that a step's gradient is about the label and not the photo."""
        random, photo, rows = np.random.default_rng([self.spec.seed, epoch]), self.lessons.photo, self.spec.train
        place = random.permutation(photo.max() + 1)[photo[rows]] + random.random(len(rows))
        ordered = np.array(rows)[place.argsort()].tolist()
        return [ordered[at : at + self.spec.step_frames] for at in range(0, len(rows), self.spec.step_frames)]

    def set_gradients(self, rows: list[int], epoch: int) -> float:
        """Returns the mean loss."""
        weights, total = list(self.trained.values()), 0.0

        def gradients(parts: Loss) -> tuple[float, tuple[torch.Tensor, ...]]:
            loss = finite(parts.total(self.spec.anchor_weight)) / len(rows)
            return loss.item(), torch.autograd.grad(loss * self.loss_scale, weights)

        self.optimiser.zero_grad()
        for loss, found in self._in_passes(rows, epoch, gradients):
            total += loss
            for weight, gradient in zip(weights, found, strict=True):
                unscaled = gradient / self.loss_scale
                weight.grad = unscaled if weight.grad is None else weight.grad + unscaled
        return total

    def _learn(self, rows: list[int], epoch: int, rate_factor: float) -> float:
        while True:  # a step whose gradients overflow is taken again, so that none is lost
            total = self.set_gradients(rows, epoch)
            norm = torch.nn.utils.clip_grad_norm_(self.trained.values(), 1.0)
            if norm.isfinite() or self.loss_scale == 1:
                break
            self.loss_scale /= 2
        finite(norm)
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak_rate"] * rate_factor
        self.optimiser.step()
        return total

    @torch.no_grad()
    def _end_epoch(self, epoch: int) -> None:
        rows = self.spec.validation
        mean = Loss(*torch.stack(list(self._in_passes(rows, 0, torch.stack))).sum(dim=0) / len(rows))
        ended = Epoch(
            epoch=epoch,
            train_loss=fmean(self.losses),
            validation_loss=mean.total(self.spec.anchor_weight).item(),
            validation_divergence=mean.divergence.item() if self.spec.anchors else None,
        )
        self.facts.epochs.append(ended)
        self.losses = []
        if self.facts.best_epoch == epoch:
            self.best = {name: weight.cpu().numpy().copy() for name, weight in self.weights.items()}
        print(f"Epoch {epoch}: loss {ended.train_loss:.3f}, and {ended.validation_loss:.3f} in validation.", flush=True)

    def run(self) -> None:
        self._resume()
        if self.spec.classes and not self.facts.steps:
            fit_probe(self.lessons)
        spec, saved_at = self.spec, time.monotonic()
        steps = spec.epochs * math.ceil(len(spec.train) / spec.step_frames)
        epochs = range(len(self.facts.epochs) + 1, spec.epochs + 1)
        for epoch in counted(epochs, "epochs", len(epochs)):
            remaining = self._steps(epoch)[len(self.losses) :]
            for rows in counted(remaining, "steps", len(remaining)):
                self.losses.append(self._learn(rows, epoch, learning_rate_factor(self.facts.steps, steps)))
                self.facts.steps += 1
                if time.monotonic() - saved_at >= SAVE_SECONDS:
                    self._save_state()
                    saved_at = time.monotonic()
            self._end_epoch(epoch)
        write_bytes(self.path, adapter_bytes(self.facts, self.best))

    def _save_state(self) -> None:
        arrays = {"losses": np.array(self.losses), "loss_scale": np.array([self.loss_scale])}
        arrays |= {f"best/{name}": each for name, each in self.best.items()}
        for name, weight in self.weights.items():
            parts = {"weight": weight, **self.optimiser.state.get(weight, {})}
            arrays |= {f"{part}/{name}": each.detach().cpu().numpy() for part, each in parts.items()}
        earlier, self._saved = self._saved, partial_path(self.path, self.attempt)
        self._saved.write_bytes(adapter_bytes(self.facts, arrays))
        if earlier:
            earlier.unlink(missing_ok=True)

    def _resume(self) -> None:
        if not (states := list(self._intact(self.attempt))):
            return
        self.facts, arrays = max(states, key=lambda state: state[0].steps)
        self.losses, self.loss_scale = arrays["losses"].tolist(), arrays["loss_scale"].item()
        self.best = {name: arrays[f"best/{name}"] for name in self.weights if self.facts.epochs}
        for name, weight in self.weights.items():
            weight.data.copy_(torch.from_numpy(arrays[f"weight/{name}"]))
        state = {}
        for number, name in enumerate(self.trained):
            state[number] = {part: torch.tensor(arrays[f"{part}/{name}"]) for part in ("step", "exp_avg", "exp_avg_sq")}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        print(f"Resuming at step {self.facts.steps}.", flush=True)


def _places(tokens: ImageTokens) -> list[tuple[float, float]]:
    """One for each token of an image, whether or not the residual reads it."""
    runner = tokens.runner
    if runner.residual and runner.residual.layout:
        return [(x, y) for x, y in runner.residual.places.tolist()]
    return [(0, 0)] * (tokens.prompt("?").ids.count(runner.model.config.image_token_id) // runner.setup.images)


def run(spec: Repair, results: Path, output: Path) -> None:
    with open_tokens(Runner.load(spec.setup), spec.recipe, spec.stored_tokens(results)) as tokens:
        Training(tokens, spec, output).run()
