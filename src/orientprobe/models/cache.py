"""Lets many continuations go on from one key-value cache, without a copy of it for each."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer


class _Branch(DynamicLayer):
    """Keeps only the tokens after `trunk`'s. The two are joined for as long as this layer attends."""

    def __init__(self, trunk: DynamicLayer) -> None:
        super().__init__()
        self.trunk, self.own = trunk, DynamicLayer()
        self.rows: torch.Tensor | None = None
        self.is_sliding, self.is_initialized, self.is_croppable = trunk.is_sliding, True, False

    def __copy__(self) -> "_Branch":
        copied = _Branch(self.trunk)
        copied.own, copied.rows = copy.copy(self.own), self.rows
        return copied

    def update(self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        joined = copy.copy(self.trunk)  # these layers replace their tensors, and never write into them
        if self.rows is not None:
            joined.reorder_cache(self.rows)
        return joined.update(*self.own.update(key_states, value_states))

    def get_seq_length(self) -> int:
        return self.trunk.get_seq_length() + self.own.get_seq_length()

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        """The mask then hides whatever has left a sliding window."""
        return self.trunk.get_mask_sizes(self.own.get_seq_length() + query_length)

    def get_max_length(self) -> int:
        return self.trunk.get_max_length()

    def reorder_cache(self, beam_idx: Any) -> None:
        self.rows = beam_idx if self.rows is None else self.rows[beam_idx]
        self.own.reorder_cache(beam_idx)


def branch(cache: Any, rows: Sequence[int] | None = None) -> Any:
    """A cache to go on from, of these frames. `cache` itself must not go on afterwards."""
    # Any other kind of layer, such as a recurrent one, may change in place, and so is copied.
    shared = (DynamicLayer, DynamicSlidingWindowLayer, _Branch)
    branches = {id(layer): _Branch(layer) for layer in cache.layers if type(layer) in shared}
    branched = copy.deepcopy(cache, memo=branches)
    if rows is not None:
        branched.reorder_cache(torch.tensor(rows))
    return branched
