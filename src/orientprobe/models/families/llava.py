"""LLaVA 1.5: one tile an image. The projector reads CLIP's last block but one, without its class token."""

from pathlib import Path
from typing import Any

from transformers import LlavaImageProcessor

from orientprobe.models.families.general import Family


class Llava(Family):
    name = "llava"
    takes_images_alone = True

    def load_processor(self, folder: Path) -> Any:
        processor = super().load_processor(folder)
        # The published checkpoints name CLIP's processor, whose `do_pad` never makes a square.
        # LLaVA's own does, as the original model did, and is otherwise the same.
        if type(processor.image_processor).__name__ == "CLIPImageProcessor":
            processor.image_processor = LlavaImageProcessor.from_pretrained(folder)
        return processor
