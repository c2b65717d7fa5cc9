"""timm's checkpoints, through transformers' wrapper. Their config.json describes the processor too."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn
from torchvision.transforms.functional import to_pil_image

from orientprobe.models.families.encoder import PlainEncoder


class Timm(PlainEncoder):
    processor_files = ()

    def vision_blocks(self, model: nn.Module) -> list[nn.Module]:
        """The stages or blocks that timm itself offers as features."""
        stages = getattr(model.timm_model, "feature_info", [])
        return [model.timm_model.get_submodule(stage["module"]) for stage in stages]

    def processor_settings(self, image_processor: Any) -> Mapping[str, Any]:
        return {}

    def process_image(self, processor: Any, image: Tensor, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        return processor([to_pil_image(image)], return_tensors="pt")

    def encode(self, model: nn.Module, pixels: Mapping[str, Any]) -> Any:
        return model(**pixels, do_pooling=False)
