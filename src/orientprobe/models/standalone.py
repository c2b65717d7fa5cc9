"""Loads a repaired model with torch, transformers and peft alone. An exported repair has this file as load.py.

from load import load
model, processor = load("path/to/this/folder")
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional

READOUT_GAIN = 12  # Adam's steps have a fixed size, so this sets how soon the readout is heard among the tokens


class TokenResidual(nn.Module):
    """Adds to each image token a linear map of it, a readout of the whole image, or both.

    The map has this `rank`, and reads the token (`content`), the token times its x and its y (`layout`), or both.
    The readout is a linear map of what a frozen probe chooses for the image, among each target's number of `classes`.
    """

    def __init__(self, width: int, rank: int, content: bool, layout: bool, classes: Sequence[int] = ()) -> None:
        super().__init__()
        self.rank, self.content, self.layout, self.classes = rank, content, layout, list(classes)
        if rank:
            self.down = nn.Linear((content + 2 * layout) * width, rank, bias=False)
            self.up = nn.Linear(rank, width, bias=False)
            nn.init.zeros_(self.up.weight)
        if classes:
            self.probe = nn.Linear(3 * width, sum(classes)).requires_grad_(False)
            self.readout = nn.Linear(sum(classes), width, bias=False)
            for weight in (*self.probe.parameters(), self.readout.weight):
                nn.init.zeros_(weight)
        self.places = torch.empty(0, 2)  # of an image's tokens, from -1 to 1

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """[images, tokens, width]. All is measured in the tokens' own size, so one learning rate suits any model."""
        changed = tokens.float()
        spread, content, layout = self._parts(changed)
        if self.rank:
            read = torch.cat([content, *layout] if self.content else layout, dim=-1)
            changed = changed + spread * self.up(self.down(read))
        if self.classes:
            scores = self.probe(_means([content, *layout])).split(self.classes, dim=-1)
            chosen = torch.cat([each.softmax(dim=-1) - 1 / each.shape[-1] for each in scores], dim=-1)
            changed = changed + spread * self.readout(READOUT_GAIN * chosen)[:, None]
        return changed.to(tokens.dtype)

    def moments(self, tokens: torch.Tensor) -> torch.Tensor:
        """[images, 3 × width]: the means of the token, of the token times its x, and of the token times its y."""
        _, content, layout = self._parts(tokens.float())
        return _means([content, *layout])

    def _parts(self, given: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, list[torch.Tensor]]:
        centred = given - given.mean(dim=1, keepdim=True)
        spread = centred.square().mean(dim=(1, 2), keepdim=True).sqrt().clamp(min=1e-6)
        layout = [centred / spread * axis[:, None] for axis in self.places.to(given).T] if self.layout else []
        return spread, functional.rms_norm(given, given.shape[-1:]), layout


def _means(parts: Sequence[torch.Tensor]) -> torch.Tensor:
    return torch.cat([each.mean(dim=1) for each in parts], dim=-1)


def load(folder: str | Path, **options: Any) -> tuple[Any, Any]:
    """The repaired model and its processor. `options`, such as `device_map`, go to `from_pretrained`."""
    from peft import PeftModel
    from safetensors.torch import load_file
    from transformers import AutoModelForImageTextToText, AutoProcessor

    folder = Path(folder)
    repair = json.loads((folder / "repair.json").read_text(encoding="utf-8"))
    model = AutoModelForImageTextToText.from_pretrained(**repair["base"] | options).eval()
    if settings := repair["residual"]:
        residual = TokenResidual(**settings).requires_grad_(False)
        weights = load_file(folder / "residual.safetensors")
        residual.places = weights.pop("places")
        residual.load_state_dict(weights)
        _add_to_image_tokens(model, residual, repair["frame_size"])
    if (folder / "adapter_config.json").exists():
        model = PeftModel.from_pretrained(model, folder)
    return model, AutoProcessor.from_pretrained(folder)


def _add_to_image_tokens(model: Any, residual: TokenResidual, size: list[int]) -> None:
    marks: list[torch.Tensor] = []

    def find(_: nn.Module, args: tuple, kwargs: dict[str, Any]) -> None:
        ids = args[0] if args else kwargs.get("input_ids")
        if ids is None:
            raise ValueError("This repair finds the image's tokens by their input_ids. Pass those, not inputs_embeds.")
        marks[:] = [(ids == model.config.image_token_id) & (ids.shape[1] > 1)]

    def add(_: nn.Module, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        embeds, count = kwargs["inputs_embeds"], len(residual.places)
        if not (is_image := marks[0].to(embeds.device)).any():
            return args, kwargs
        if (is_image.sum(dim=1) % count).any():
            raise ValueError(f"This repair needs {count} tokens an image. Resize yours to {size[0]} × {size[1]}.")
        changed = residual.to(embeds.device)(embeds[is_image].unflatten(0, (-1, count)))
        return args, kwargs | {"inputs_embeds": embeds.masked_scatter(is_image[..., None], changed)}

    model.base_model.register_forward_pre_hook(find, with_kwargs=True)
    model.get_decoder().register_forward_pre_hook(add, with_kwargs=True)
