"""A loaded model with its processor: turns frames into inputs, and inputs into features."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from orientprobe.errors import StudyError, suggestion
from orientprobe.models.device import choose_device, choose_dtype, device_name
from orientprobe.models.families import Family
from orientprobe.models.loading import load_model, read_family, untrained_model
from orientprobe.models.taps import Tap
from orientprobe.models.tiles import TileCache

Pixels = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Setup:
    """Which model to load, and how to show it a frame."""

    folder: str
    images: int = 1
    prompt: str | None = None  # given if the language model is needed
    processor: dict[str, Any] = field(default_factory=dict)
    dtype: str = "auto"
    device: str = "auto"
    quantize: str | None = None
    untrained_seed: int | None = None
    checkpoint: str = ""
    revision: str = ""


class _AllCollected(Exception):
    """Ends a forward pass once nothing more is wanted from it."""


class Runner:
    def __init__(self, family: Family, model: nn.Module, setup: Setup) -> None:
        self.family, self.model, self.setup = family, model, setup
        self.device = next(family.tower(model).parameters()).device
        self.processor = family.load_processor(Path(setup.folder))
        self.image_processor = getattr(self.processor, "image_processor", self.processor)
        self.overrides = family.processor_defaults | setup.processor
        known = self.image_processor.valid_kwargs.__annotations__
        for key in self.overrides.keys() - known.keys():
            raise StudyError(f"processor: this model's processor has no setting '{key}'. {suggestion(key, known)}")
        self.options = family.image_options(self.processor) | self.overrides
        self.image_keys = family.image_keys(model)
        self.tiles = TileCache(family.tower(model))
        self.reference: list[Pixels] = []
        self.text: Pixels = {}
        self.reference_tokens: dict[str, torch.Tensor] = {}

    @classmethod
    def load(cls, setup: Setup) -> "Runner":
        device = choose_device(setup.device)
        dtype, folder, whole = choose_dtype(setup.dtype, device), Path(setup.folder), setup.prompt is not None
        family = read_family(folder)
        if setup.untrained_seed is None:
            return cls(family, load_model(family, folder, device, dtype, whole, setup.quantize), setup)
        return cls(family, untrained_model(family, device, dtype, whole, setup.untrained_seed), setup)

    def provenance(self) -> dict[str, Any]:
        setup = self.setup
        optional = {"prompt": setup.prompt, "quantize": setup.quantize, "seed": setup.untrained_seed}
        return {
            "source": "trained" if setup.untrained_seed is None else "untrained",
            "checkpoint": setup.checkpoint,
            "revision": setup.revision,
            "images": setup.images,
            "dtype": str(self.model.dtype).removeprefix("torch."),
            "device": device_name(self.device),
            "preprocessing": {"backend": "torchvision", "class": type(self.image_processor).__name__, **self.overrides},
            "versions": {name: version(name) for name in ("torch", "torchvision", "transformers")},
        } | {key: value for key, value in optional.items() if value is not None}

    def pixels(self, picture: np.ndarray) -> Pixels:
        """One image's inputs. Safe to call from several threads."""
        processed = self.image_processor([_channels_first(picture)], **self.options)
        return {key: self._cast(value) for key, value in processed.items() if key in self.image_keys}

    def _cast(self, value: Any) -> torch.Tensor:
        tensor = torch.as_tensor(value)
        return tensor.to(self.model.dtype) if tensor.is_floating_point() else tensor

    def chat(self) -> str:
        content = [*[{"type": "image"}] * self.setup.images, {"type": "text", "text": self.setup.prompt}]
        messages = [{"role": "user", "content": content}]
        return self.processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)

    def whole_prompt(self, pictures: Sequence[np.ndarray]) -> Pixels:
        """All inputs for one prompt, the way the model's own processor makes them."""
        chat, start = self.chat(), self.processor.tokenizer.bos_token
        inputs = self.processor(
            text=chat,
            images=[_channels_first(picture) for picture in pictures],
            add_special_tokens=not (start and chat.startswith(start)),
            return_tensors="pt",
            **self.overrides,
        )
        return {key: self._cast(value) for key, value in inputs.items()}

    def start_photo(self, reference: np.ndarray) -> None:
        """Every frame of a set has one size and one prompt, so the text is tokenised once and never padded."""
        self.tiles.reset()
        self.reference_tokens = {}
        self.reference = [self.pixels(reference)] * (self.setup.images - 1)
        if self.setup.prompt is not None and not self.text:
            inputs = self.whole_prompt([reference] * self.setup.images)
            self.text = {key: value.to(self.device) for key, value in inputs.items() if key not in self.image_keys}

    def inputs(self, frames: Sequence[Pixels]) -> Pixels:
        reference = [{key: value.to(self.device) for key, value in image.items()} for image in self.reference]
        images = [image for frame in frames for image in (*reference, frame)]
        pixels = {key: torch.cat([image[key].to(self.device) for image in images]) for key in images[0]}
        return pixels | {key: value.expand(len(frames), -1) for key, value in self.text.items()}

    @property
    def image_positions(self) -> torch.Tensor:
        return (self.text["input_ids"][0] == self.model.config.image_token_id).nonzero()[:, 0]

    @torch.inference_mode()
    def features(self, frames: Sequence[Pixels], taps: Mapping[str, Tap]) -> dict[str, torch.Tensor]:
        """For each tap, [frames, ...], from one forward pass."""
        found: dict[str, torch.Tensor] = {}

        def collect(name: str, tap: Tap, tensor: torch.Tensor) -> None:
            if tap.place == "last_token":
                found[name] = tensor[:, -1].clone()
            elif tap.place == "image_tokens":
                found[name] = tensor[:, self.image_positions]
            else:  # copied, since a model may go on to change it in place
                found[name] = (tensor if tap.place == "tower" else self.tiles.fresh_part(tensor)).clone()
            if tap.place != "tower" and all(key in found or other.place == "tower" for key, other in taps.items()):
                raise _AllCollected

        with ExitStack() as hooks, suppress(_AllCollected):
            for name, tap in taps.items():
                hooks.enter_context(tap.watch(partial(collect, name, tap)))
            if self.text:
                self.model(**self.inputs(frames), use_cache=False, logits_to_keep=1)
            else:
                self.family.encode(self.model, self.inputs(frames))
        return {name: self._by_frame(name, tap, found.get(name), len(frames)) for name, tap in taps.items()}

    def _by_frame(self, name: str, tap: Tap, tensor: torch.Tensor | None, frames: int) -> torch.Tensor:
        if tensor is None and (tap.place != "tower" or self.tiles.fresh):
            raise StudyError(f"taps: the model never runs '{name}'. Choose a module inside it, or another.")
        if tap.place in ("tower", "after_tower"):
            return self.tiles.assemble(name, tensor).unflatten(0, (frames, -1)).squeeze(1)
        assert tensor is not None
        if tap.place == "image_tokens" and self.reference:
            # The reference comes first and cannot see the frame, so its tokens differ by rounding alone.
            half = tensor.shape[1] // 2
            tensor[:, :half] = self.reference_tokens.setdefault(name, tensor[0, :half].clone())
        return tensor


def _channels_first(picture: np.ndarray) -> torch.Tensor:
    return torch.tensor(picture).permute(2, 0, 1)
