"""The path for any image-text model that transformers can load. Each family states how it differs."""

import copy
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from torch import nn
from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, AutoProcessor

from orientprobe.errors import StudyError

# Pinned, because the PIL backend moves features by about 1%.
LOAD_OPTIONS = {"backend": "torchvision", "trust_remote_code": False}


class Family:
    name = "general"
    # Paths below the base model. The first that exists is taken.
    tower_paths: tuple[str, ...] = ("vision_tower", "visual", "vision_model")
    projector_paths: tuple[str, ...] = ("multi_modal_projector", "connector", "visual.merger")
    processor_defaults: ClassVar[dict[str, Any]] = {}
    refused_dtypes: tuple[str, ...] = ()

    def __init__(self, config: Any) -> None:
        self.config = config

    @property
    def model_class(self) -> Any:
        return MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[type(self.config)]

    def vision_config(self) -> Any:
        """The config with its language model shrunk to nothing."""
        config = copy.deepcopy(self.config)
        text = config.get_text_config()
        text.num_hidden_layers, text.vocab_size, text.pad_token_id = 0, 1, None
        return config

    def tower(self, model: nn.Module) -> nn.Module:
        return self._find(model, self.tower_paths, "vision tower")

    def projector(self, model: nn.Module) -> nn.Module | None:
        return self._find(model, self.projector_paths, "projector")

    def language_model(self, model: nn.Module) -> nn.Module | None:
        return self._find(model, ("language_model", "text_model"), "language model")

    def _find(self, model: nn.Module, paths: tuple[str, ...], part: str) -> nn.Module:
        modules = dict(model.base_model.named_modules())
        if found := [modules[path] for path in paths if path in modules]:
            return found[0]
        raise StudyError(
            f"cannot find the {part} of this '{self.config.model_type}' model. See docs/adding-a-family.md."
        )

    def prepare(self, model: nn.Module) -> None:
        """Change a newly built model in ways that leave its features alone."""

    def load_processor(self, folder: Path) -> Any:
        return AutoProcessor.from_pretrained(folder, **LOAD_OPTIONS)

    def image_options(self, processor: Any) -> dict[str, Any]:
        """What the processor would pass to its image processor, such as InternVL's tiling."""
        return processor._merge_kwargs()["images_kwargs"] | {"return_tensors": "pt"}

    def image_keys(self, model: nn.Module) -> set[str]:
        return set(inspect.signature(model.base_model.get_image_features).parameters)

    def encode(self, model: nn.Module, pixels: Mapping[str, Any]) -> None:
        """Run the vision side. Hooks collect what is wanted."""
        model.base_model.get_image_features(**pixels, return_dict=True)
