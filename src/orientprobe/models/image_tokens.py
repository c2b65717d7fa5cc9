"""Feeds a language model its image tokens: those that extraction stored or, failing that, the tower's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from orientprobe.config.limits import ASK_BATCH
from orientprobe.core.progress import counted
from orientprobe.models.device import Batches
from orientprobe.models.language import Prompt, read_start
from orientprobe.models.runner import Runner
from orientprobe.models.tokens import pack_tokens
from orientprobe.stimuli.frames import Frames
from orientprobe.stimuli.pictures import blank
from orientprobe.stimuli.recipe import Recipe
from orientprobe.storage.embeddings import TOKENS, Embeddings

Outcome = TypeVar("Outcome")
SHORT_PROMPTS_TOKENS = 3000  # a batch of short prompts grows to this, since each generated token costs a pass


class ImageTokens(ABC):
    def __init__(self, runner: Runner, size: tuple[int, int]) -> None:
        self.runner = runner
        pixels = self.take_size(size)
        with torch.inference_mode():
            self._example = runner.family.encode(runner.model, self._image_inputs | {"pixel_values": pixels})

    def take_size(self, size: tuple[int, int]) -> torch.Tensor:
        """A blank frame gives all that the model takes besides the pixels themselves. Returns its pixels."""
        self._blanks = [blank(size)] * self.runner.setup.images
        self.runner.tokenise(self._blanks[0])
        self._image_inputs = self.runner.image_inputs([list(map(self.runner.pixels, self._blanks))])
        return self._image_inputs.pop("pixel_values")

    @abstractmethod
    def _tokens(self, rows: Sequence[int]) -> torch.Tensor:
        """As `pack_tokens` gives them."""

    def runs(self, rows: Sequence[int]) -> Iterator[Sequence[int]]:
        """Of rows with equally many tokens. A prompt holds only for the run in which it was made."""
        yield rows

    def prompt(self, words: str) -> Prompt:
        return Prompt.of(self.runner, words, self._blanks)

    def of_picture(self, row: int) -> torch.Tensor:
        """[1, tokens, width]: the frame's own, before any adapter and without those of a reference picture."""
        return self._tokens([row])[0, 0].unflatten(0, (self.runner.setup.images, -1))[-1:]

    def inputs(self, rows: Sequence[int], shuffle_seed: int | None = None) -> dict[str, Any]:
        """Shuffling comes after any adapter, and each frame has its own order."""
        given = self._tokens(rows)
        tokens = self.runner.adapted(given)
        if shuffle_seed is not None:
            by_image = tokens.unflatten(2, (self.runner.setup.images, -1))
            orders = (np.random.default_rng([shuffle_seed, row]).permutation(by_image.shape[3]) for row in rows)
            tokens = torch.stack([each[:, :, order] for each, order in zip(by_image, orders, strict=True)])
        others = {key: torch.cat([value] * len(rows)) for key, value in self._image_inputs.items()}
        return others | self.runner.token_inputs(tokens.reshape(given.shape), self._example)

    @torch.inference_mode()
    def read_start(self, rows: Sequence[int], prompt: Prompt, length: int, shuffle_seed: int | None = None) -> Any:
        return read_start(self.runner.model, self.inputs(rows, shuffle_seed) | prompt.inputs(len(rows), length))

    def batches(
        self, items: Sequence[Any], size: int | None, prompt: Prompt, work: Callable[[list[Any]], Outcome]
    ) -> Iterator[Outcome]:
        size = size or max(ASK_BATCH[self.runner.device.type], SHORT_PROMPTS_TOKENS // len(prompt.ids))
        return (result for _, result in Batches(size).run(counted(items, "frames", len(items)), work))


class StoredTokens(ImageTokens):
    def __init__(self, runner: Runner, embeddings: Embeddings, size: tuple[int, int]) -> None:
        super().__init__(runner, size)
        self._stored, self._shape = embeddings.features[TOKENS], embeddings.shapes[TOKENS]

    def _tokens(self, rows: Sequence[int]) -> torch.Tensor:
        block = torch.from_numpy(np.concatenate([self._stored.read(slice(row, row + 1)) for row in rows]))
        block = block.view(torch.bfloat16) if block.dtype == torch.uint16 else block
        return block.view(len(rows), *self._shape).to(self.runner.device)


class TowerTokens(ImageTokens):
    def __init__(self, runner: Runner, frames: Frames) -> None:
        super().__init__(runner, frames.size)
        self.frames = frames

    def runs(self, rows: Sequence[int]) -> Iterator[Sequence[int]]:
        for size, run in groupby(rows, key=self.frames.sizes.__getitem__):
            self.take_size(size)
            yield list(run)

    @torch.no_grad()
    def _tokens(self, rows: Sequence[int]) -> torch.Tensor:
        runner = self.runner
        images = runner.image_inputs([[runner.pixels(self.frames.picture(row))] for row in rows])
        return pack_tokens(runner.family.encode(runner.model, images), len(rows))


@contextmanager
def open_tokens(runner: Runner, recipe: Recipe, stored: Path | None) -> Iterator[ImageTokens]:
    assert recipe.size
    if stored is None:
        yield TowerTokens(runner, Frames(recipe))
        return
    with Embeddings(stored) as embeddings:
        yield StoredTokens(runner, embeddings, recipe.size)
