"""Encoders without a language model: SigLIP, CLIP, DINOv2, ViT, ResNet, ConvNeXt and their like."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import MODEL_MAPPING, AutoImageProcessor, AutoModel

from orientprobe.core.errors import StudyError
from orientprobe.models.families.general import Family


class PlainEncoder(Family):
    name = "encoder"
    auto_class = AutoModel
    processor_files: tuple[tuple[str, ...], ...] = (("preprocessor_config.json", "processor_config.json"),)

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        if getattr(self.model_class, "main_input_name", None) != "pixel_values":
            raise StudyError(
                f"this '{config.model_type}' checkpoint has no vision side that can be run. "
                "Name an image encoder or an image-text model."
            )

    @property
    def model_class(self) -> Any:
        return MODEL_MAPPING.get(type(self.vision_config()), None)

    def vision_config(self) -> Any:
        return getattr(self.config, "vision_config", self.config)

    def tower(self, model: nn.Module) -> nn.Module:
        return model

    def projector(self, model: nn.Module) -> None:
        return None

    def language_model(self, model: nn.Module) -> None:
        return None

    def prepare(self, model: nn.Module) -> None:
        # Pooling heads come after the last hidden state, and classifiers' checkpoints lack ViT's.
        for head in ("head", "pooler"):
            if getattr(model, head, None) is not None:
                setattr(model, head, nn.Identity())

    def as_tokens(self, features: Tensor) -> Tensor:
        """A feature map's places become tokens, by rows."""
        if features.ndim != 4:
            return features
        channels_last = features.shape[1] == features.shape[2] != features.shape[3]
        return features.flatten(1, 2) if channels_last else features.flatten(2).transpose(1, 2)

    def load_processor(self, folder: Path) -> Any:
        return AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)

    def process_image(self, processor: Any, image: Tensor, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        return processor([image], return_tensors="pt", **settings)

    def image_keys(self, model: nn.Module) -> set[str]:
        return {"pixel_values", "pixel_attention_mask", "spatial_shapes"}

    def encode(self, model: nn.Module, pixels: Mapping[str, Any]) -> Any:
        return model(**pixels)
