"""The image tokens that a language model is given, as one tensor that can be stored and handed back.

It is [frames, levels, tokens, width]. Level 0 goes into the prompt. Qwen3-VL adds more after its first layers.
"""

from typing import Any

import torch


def pack_tokens(encoded: Any, frames: int) -> torch.Tensor:
    """From what `get_image_features` returns."""
    levels = [encoded.pooler_output, *(getattr(encoded, "deepstack_features", None) or [])]
    joined = [torch.cat([image.reshape(-1, image.shape[-1]) for image in level]) for level in levels]
    return torch.stack([level.unflatten(0, (frames, -1)) for level in joined], dim=1)


def unpack_tokens(tokens: torch.Tensor, images: int, like: Any) -> Any:
    """The reverse, for `images` a frame. `like` is any output of the same model."""
    first, *deeper = (level.reshape(len(tokens) * images, -1, level.shape[-1]) for level in tokens.unbind(1))
    fields = {"pooler_output": first if isinstance(like.pooler_output, torch.Tensor) else list(first)}
    return type(like)(**fields | ({"deepstack_features": [list(level) for level in deeper]} if deeper else {}))
