"""Qwen2.5-VL: no tiles. The projector sits inside the tower, and reads tokens in window order."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from orientprobe.models.families.general import Family
from orientprobe.models.windows import batch_windows


class Qwen(Family):
    name = "qwen2_5_vl"
    takes_images_alone = True
    tower_paths = ("visual",)
    projector_paths = ("visual.merger",)
    refused_dtypes = ("float16",)  # the tower overflows

    def prepare(self, model: nn.Module) -> None:
        batch_windows(self.tower(model))

    def in_tower_order(self, patches: Tensor, pixels: Mapping[str, Tensor]) -> Tensor:
        vision = self.config.vision_config
        merged = vision.spatial_merge_size
        (_, height, width) = pixels["image_grid_thw"][0].tolist()
        window = vision.window_size // (merged * vision.patch_size)
        rows, columns = torch.arange(height // merged)[:, None], torch.arange(width // merged)
        order = (rows // window * width + columns // window).flatten().argsort(stable=True)
        return patches.unflatten(0, (-1, merged**2))[order].flatten(0, 1)

    def precedes_reordering(self, model: nn.Module, module: nn.Module) -> bool:
        return module in set(self.tower(model).patch_embed.modules())
