"""Attention within windows, with all windows of one length in one call.

Qwen2.5-VL's tower calls attention once for each window of each image, which leaves a GPU waiting for Python.
"""

from functools import lru_cache
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from transformers import AttentionInterface

NAME = "orientprobe_windows"


@lru_cache(2)  # a pass has two sets of bounds, the windows' and the images'. Tensors are told apart by identity
def _windows_by_length(bounds: torch.Tensor) -> list[torch.Tensor]:
    """For each length, the tokens' positions as [windows, length]."""
    edges = bounds.cpu().long()
    starts, lengths = edges[:-1], edges.diff()
    groups = (starts[lengths == length, None] + torch.arange(length) for length in lengths.unique().tolist())
    return [positions.to(bounds.device, non_blocking=True) for positions in groups]


def _attend(
    _: nn.Module, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, **given: Any
) -> tuple[torch.Tensor, None]:
    """From [1, heads, tokens, width] to [1, tokens, heads, width], as transformers' own functions go."""
    by_token = [part[0].transpose(0, 1) for part in (query, key, value)]
    output = query.new_empty(by_token[0].shape)
    for positions in _windows_by_length(given["window_bounds"]):
        queries, keys, values = (part[positions].transpose(1, 2) for part in by_token)
        attended = functional.scaled_dot_product_attention(queries, keys, values, scale=given["scaling"])
        output[positions] = attended.transpose(1, 2)
    return output[None], None


def _as_one_chunk(_: nn.Module, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
    return args, kwargs | {"cu_seqlens": torch.tensor([0, len(args[0])]), "window_bounds": kwargs["cu_seqlens"]}


def batch_windows(tower: nn.Module) -> None:
    AttentionInterface.register(NAME, _attend)
    tower.set_attn_implementation(NAME)
    for block in tower.blocks:
        block.attn.register_forward_pre_hook(_as_one_chunk, with_kwargs=True)
