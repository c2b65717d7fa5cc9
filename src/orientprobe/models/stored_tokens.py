"""Feeds a language model the image tokens that extraction stored, so that the tower need not run again."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from orientprobe.config.limits import ASK_BATCH
from orientprobe.core.progress import counted
from orientprobe.models.device import Batches
from orientprobe.models.language import Prompt, read_start
from orientprobe.models.runner import Runner
from orientprobe.storage.embeddings import TOKENS, Embeddings

Outcome = TypeVar("Outcome")
SHORT_PROMPTS_TOKENS = 3000  # a batch of short prompts grows to this, since each generated token costs a pass


class StoredTokens:
    def __init__(self, runner: Runner, embeddings: Embeddings, size: tuple[int, int]) -> None:
        self.runner, self.labels = runner, embeddings.labels
        self._stored, self._shape = embeddings.features[TOKENS], embeddings.shapes[TOKENS]
        # A blank frame of the set's size gives all that the model takes besides the pixels themselves.
        self._blanks = [np.zeros((*size[::-1], 3), np.uint8)] * runner.setup.images
        runner.tokenise(self._blanks[0])
        self._image_inputs = runner.image_inputs([list(map(runner.pixels, self._blanks))])
        with torch.inference_mode():
            self._example = runner.family.encode(runner.model, self._image_inputs)
        del self._image_inputs["pixel_values"]

    def prompt(self, words: str) -> Prompt:
        return Prompt.of(self.runner, words, self._blanks)

    def inputs(self, rows: Sequence[int], shuffle_seed: int | None = None) -> dict[str, Any]:
        """Shuffling comes after any adapter, and each frame has its own order."""
        block = torch.from_numpy(np.concatenate([self._stored.read(slice(row, row + 1)) for row in rows]))
        block = block.view(torch.bfloat16) if block.dtype == torch.uint16 else block
        tokens = self.runner.adapted(block.view(len(rows), *self._shape).to(self.runner.device))
        if shuffle_seed is not None:
            by_image = tokens.unflatten(2, (self.runner.setup.images, -1))
            orders = (np.random.default_rng([shuffle_seed, row]).permutation(by_image.shape[3]) for row in rows)
            tokens = torch.stack([each[:, :, order] for each, order in zip(by_image, orders, strict=True)])
        others = {key: torch.cat([value] * len(rows)) for key, value in self._image_inputs.items()}
        return others | self.runner.token_inputs(tokens.reshape(len(rows), *self._shape), self._example)

    @torch.inference_mode()
    def read_start(self, rows: Sequence[int], prompt: Prompt, length: int, shuffle_seed: int | None = None) -> Any:
        return read_start(self.runner.model, self.inputs(rows, shuffle_seed) | prompt.inputs(len(rows), length))

    def batches(
        self, items: Sequence[Any], size: int | None, prompt: Prompt, work: Callable[[list[Any]], Outcome]
    ) -> Iterator[Outcome]:
        size = size or max(ASK_BATCH[self.runner.device.type], SHORT_PROMPTS_TOKENS // len(prompt.ids))
        return (result for _, result in Batches(size).run(counted(items, "frames", len(items)), work))
