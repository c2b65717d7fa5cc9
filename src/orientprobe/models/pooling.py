"""Averages a batch's tokens on the device, so that only what is asked for is copied and stored."""

from collections.abc import Mapping, Sequence

import torch

from orientprobe.config.taps import grid_side
from orientprobe.models.geometry import token_positions
from orientprobe.models.runner import Runner
from orientprobe.models.taps import Tap
from orientprobe.storage.embeddings import stored_name

ON_THE_LINE = 0.006  # of the frame. A token whose centre is this near to a line counts in the cells on both sides


def cell_weights(positions: torch.Tensor, side: int) -> torch.Tensor:
    """[side * side, tokens], by rows. Each row averages one cell, or is zero if no token lies in it."""
    centres = (torch.arange(side) + 0.5) / side
    across, down = ((axis - centres[:, None]).abs() <= 0.5 / side + ON_THE_LINE for axis in positions.T)
    inside = (down[:, None] & across).flatten(0, 1).float()
    return inside / inside.sum(dim=1, keepdim=True).clamp(min=1)


class Pooler:
    def __init__(self, runner: Runner, size: tuple[int, int], taps: Mapping[str, Tap], poolings: Sequence[str]) -> None:
        self.runner, self.size, self.taps, self.poolings = runner, size, taps, poolings
        self._positions: dict[tuple[bool, int], torch.Tensor] = {}
        self._weights: dict[tuple[str, str], torch.Tensor] = {}

    def __call__(self, features: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        pooled = {
            stored_name(name, pooling): self._pool(name, features[name], pooling)
            for name in self.taps
            for pooling in self.poolings
        }
        return pooled | {name: tensor for name, tensor in features.items() if name not in self.taps}

    def _pool(self, name: str, tensor: torch.Tensor, pooling: str) -> torch.Tensor:
        if pooling == "flat":
            return tensor
        tokens = tensor.reshape(len(tensor), -1, tensor.shape[-1])
        if pooling == "mean" or self.taps[name].gives_one_vector:
            return tokens.mean(dim=1, dtype=torch.float32)
        by_image, side = tokens.unflatten(1, (self.runner.setup.images, -1)), grid_side(pooling)
        if (name, pooling) not in self._weights:
            positions = self._positions_at(name, by_image.shape[2])
            self._weights[name, pooling] = cell_weights(positions, side).to(tensor.device)
        return (self._weights[name, pooling] @ by_image.float()).unflatten(2, (side, side))

    def _positions_at(self, name: str, tokens: int) -> torch.Tensor:
        """Shared among a language model's layers, for which it takes a pass through the tower."""
        tap = self.taps[name]
        kind = (tap.place == "image_tokens", tokens)
        if tap.place != "image_tokens" or kind not in self._positions:
            self._positions[kind] = token_positions(self.runner, self.size, name, tap, tokens)
        return self._positions[kind]
