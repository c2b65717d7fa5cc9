"""One small file a family. docs/adding-a-family.md says when another is needed."""

from typing import Any

from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

from orientprobe.models.families.encoder import PlainEncoder
from orientprobe.models.families.general import Family
from orientprobe.models.families.llava import Llava
from orientprobe.models.families.llava_next import LlavaNext
from orientprobe.models.families.mae import MaskedAutoencoder
from orientprobe.models.families.naflex import NaFlex
from orientprobe.models.families.onevision import OneVision
from orientprobe.models.families.qwen import Qwen
from orientprobe.models.families.smolvlm import SmolVLM
from orientprobe.models.families.timm import Timm

FAMILIES: dict[str, type[Family]] = {
    "llava": Llava,
    "llava_next": LlavaNext,
    "llava_onevision": OneVision,
    "qwen2_5_vl": Qwen,
    "idefics3": SmolVLM,
    "smolvlm": SmolVLM,
    "siglip2": NaFlex,
    "siglip2_vision_model": NaFlex,
    "vit_mae": MaskedAutoencoder,
    "timm_wrapper": Timm,
}


def family_of(config: Any) -> Family:
    default = Family if type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING else PlainEncoder
    return FAMILIES.get(config.model_type, default)(config)
