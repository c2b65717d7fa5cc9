"""Qwen2.5-VL: no tiles. The projector sits inside the tower, and reads tokens in window order."""

from torch import nn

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
