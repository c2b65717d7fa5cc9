"""SigLIP2 NaFlex, whose processor keeps a frame's shape, cuts the patches itself, and pads them to a fixed number."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from orientprobe.models.families.encoder import PlainEncoder


class NaFlex(PlainEncoder):
    def prepare(self, model: nn.Module) -> None:
        model.use_head = False

    def process_image(self, processor: Any, image: Tensor, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Without the padding, which would count in every average. All frames of a set have one shape."""
        inputs = dict(super().process_image(processor, image, settings))
        patches = int(inputs["spatial_shapes"].prod())
        return inputs | {key: inputs[key][:, :patches] for key in ("pixel_values", "pixel_attention_mask")}
