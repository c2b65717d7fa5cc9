"""ViT-MAE, which as published hides three quarters of the patches and shuffles the rest."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from orientprobe.models.families.encoder import PlainEncoder


class MaskedAutoencoder(PlainEncoder):
    def __init__(self, config: Any) -> None:
        config.mask_ratio = 0.0
        super().__init__(config)

    def encode(self, model: nn.Module, pixels: Mapping[str, Any]) -> Any:
        values = pixels["pixel_values"]
        in_order = torch.arange(model.embeddings.patch_embeddings.num_patches, device=values.device)
        return model(pixel_values=values, noise=in_order.expand(len(values), -1))
