"""The path for any image-text model that transformers can load. Each family states how it differs."""

import copy
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor, nn
from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, AutoModelForImageTextToText, AutoProcessor

from orientprobe.core.errors import StudyError


def blocks_of(part: nn.Module | None) -> list[nn.Module]:
    """A tower's blocks or a language model's layers: its largest list of modules."""
    lists = [module for module in part.modules() if isinstance(module, nn.ModuleList)] if part else []
    return list(max(lists, key=lambda blocks: sum(weight.numel() for weight in blocks.parameters()), default=[]))


class Family:
    name = "general"
    auto_class: Any = AutoModelForImageTextToText
    # Paths below the base model. The first that exists is taken.
    tower_paths: tuple[str, ...] = ("vision_tower", "visual", "vision_model")
    projector_paths: tuple[str, ...] = ("multi_modal_projector", "connector", "visual.merger")
    processor_defaults: ClassVar[dict[str, Any]] = {}
    processor_files: tuple[tuple[str, ...], ...] = (  # one of each group is needed
        ("preprocessor_config.json", "processor_config.json"),
        ("tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt", "tekken.json", "spiece.model"),
    )
    refused_dtypes: tuple[str, ...] = ()
    takes_images_alone = False  # whether its processor works without text, which spares tokenising for each frame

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

    def fresh_config(self, whole: bool) -> Any:
        """A copy, since building a model writes its dtype and attention into its config."""
        return copy.deepcopy(self.config if whole else self.vision_config())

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

    def vision_blocks(self, model: nn.Module) -> list[nn.Module]:
        return blocks_of(self.tower(model))

    def as_tokens(self, features: Tensor) -> Tensor:
        """What a module on the vision side gives, with its width last."""
        return features

    @property
    def patch_size(self) -> int | None:
        size = getattr(getattr(self.config, "vision_config", self.config), "patch_size", None)
        return size[0] if isinstance(size, list | tuple) else size

    def in_tower_order(self, patches: Tensor, pixels: Mapping[str, Tensor]) -> Tensor:
        """Anything that has a row for each patch, from the processor's order to that of the tower's blocks."""
        return patches

    def precedes_reordering(self, model: nn.Module, module: nn.Module) -> bool:
        return False

    def load_processor(self, folder: Path) -> Any:
        return AutoProcessor.from_pretrained(folder, trust_remote_code=False)

    def processor_settings(self, image_processor: Any) -> Mapping[str, Any]:
        return image_processor.valid_kwargs.__annotations__

    def process_image(self, processor: Any, image: Tensor, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """One image's inputs. Through the whole processor, which adds settings such as InternVL's tiling."""
        text = None if self.takes_images_alone else getattr(processor, "boi_token", None) or str(processor.image_token)
        return processor(images=[image], text=text, return_tensors="pt", **settings)

    def image_keys(self, model: nn.Module) -> set[str]:
        return set(inspect.signature(model.base_model.get_image_features).parameters)

    def encode(self, model: nn.Module, pixels: Mapping[str, Any]) -> Any:
        """Run the vision side. Hooks collect what is wanted."""
        return model.base_model.get_image_features(**pixels, return_dict=True)
