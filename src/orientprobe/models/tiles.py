"""Makes a vision tower encode each distinct tile once, while the model's own code runs around it."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only


def take(tensor: torch.Tensor, tiles: list[int], count: int) -> torch.Tensor:
    """Some tiles' part of a tensor whose first axis runs through `count` tiles, one row each or many."""
    if tiles == list(range(count)):
        return tensor
    return tensor.unflatten(0, (count, -1))[tiles].flatten(0, 1)


class TileCache:
    """Keeps the tiles of the first call after `reset`, and finds repeats within each later call.

    That is a matter of correctness too. Rounding differs between batches, and standardising would
    blow the differences in a still tile up into features that tell which batch a frame was in.
    """

    def __init__(self, tower: nn.Module) -> None:
        self.run: Callable[..., Any] = tower.forward
        self.signature = inspect.signature(self.run)
        self.enabled = True
        self.encoded = 0  # tiles that went through the tower
        self.reset()
        tower.forward = self._forward

    def reset(self) -> None:
        self.kept_tiles: list[tuple[int, torch.Tensor]] = []
        self.kept: dict[str, Any] = {}

    def _forward(self, *args: Any, **kwargs: Any) -> Any:
        if not self.enabled:
            return self.run(*args, **kwargs)
        pixels = next(leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor))
        # Qwen's towers take all images' patches in one list, with a row of `grid_thw` for each image.
        self.count = len(self.signature.bind(*args, **kwargs).arguments.get("grid_thw", pixels))
        self._match(pixels.reshape(self.count, -1))
        output = None
        if self.fresh:
            args, kwargs = tree_map_only(torch.Tensor, self.fresh_part, (args, kwargs))
            output = self.run(*args, **kwargs)
            self.encoded += len(self.fresh)
        return self.assemble("the tower's output", output)

    def _match(self, tiles: torch.Tensor) -> None:
        """Set `fresh`, the tiles to encode, and `index`, each tile's place among the kept and the fresh."""
        known, self.fresh, self.index = list(self.kept_tiles), [], []
        # A wrapping integer sum is exact, so equal tiles always share it.
        checksums = tiles.contiguous().view(torch.int16).sum(dim=1, dtype=torch.int16).tolist()
        for position, (checksum, tile) in enumerate(zip(checksums, tiles, strict=True)):
            alike = (
                place for place, (sum_, other) in enumerate(known) if sum_ == checksum and torch.equal(other, tile)
            )
            self.index.append(next(alike, len(known)))
            if self.index[-1] == len(known):
                known.append((checksum, tile))
                self.fresh.append(position)
        self.kept_count = len(self.kept_tiles)
        self.kept_tiles = self.kept_tiles or known

    def fresh_part(self, tensor: torch.Tensor) -> torch.Tensor:
        return take(tensor, self.fresh, self.count)

    def assemble(self, name: str, fresh: Any) -> Any:
        """From tensors for the last call's fresh tiles, and those kept under `name`, tensors for all its tiles."""
        if not self.kept_count:
            self.kept[name] = fresh
        kept = iter(leaf for leaf in tree_leaves(self.kept[name]) if isinstance(leaf, torch.Tensor))

        def join(tensor: torch.Tensor) -> torch.Tensor:
            if not self.fresh or not self.kept_count:
                return take(tensor, self.index, self.kept_count + len(self.fresh))
            if min(self.index) >= self.kept_count:
                return take(tensor, [place - self.kept_count for place in self.index], len(self.fresh))
            return take(torch.cat([next(kept), tensor]), self.index, self.kept_count + len(self.fresh))

        return tree_map_only(torch.Tensor, join, fresh if self.fresh else self.kept[name])
