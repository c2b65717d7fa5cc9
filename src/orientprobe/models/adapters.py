"""The weights that a repair adds to a model: LoRA in the language model, or a residual on each image token."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import nn
from torch.nn import functional

from orientprobe.config.study import RepairKind
from orientprobe.core.errors import StudyError
from orientprobe.storage.adapters import read_adapter

if TYPE_CHECKING:
    from orientprobe.models.runner import Runner

_ATTENTION = re.compile(r"(attn|attention)\.")


class TokenResidual(nn.Module):
    """Adds a low-rank linear map of each token to it. With `layout`, the map also reads the token times its x and y.

    Without, its rank is doubled, which gives both the same number of weights.
    """

    def __init__(self, width: int, rank: int, layout: bool) -> None:
        super().__init__()
        self.layout = layout
        self.down = nn.Linear(3 * width if layout else width, rank if layout else 2 * rank, bias=False)
        self.up = nn.Linear(self.down.out_features, width, bias=False)
        nn.init.zeros_(self.up.weight)
        self.places = torch.empty(0, 2)  # of an image's tokens, from -1 to 1

    def place(self, positions: torch.Tensor) -> None:
        self.places = (2 * positions - 1).nan_to_num(0).to(self.up.weight)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """[images, tokens, width]. All is measured in the tokens' own size, so one learning rate suits any model."""
        given = tokens.float()
        centred = given - given.mean(dim=1, keepdim=True)
        spread = centred.square().mean(dim=(1, 2), keepdim=True).sqrt().clamp(min=1e-6)
        read = [functional.rms_norm(given, given.shape[-1:])]
        if self.layout:
            read += [centred / spread * axis[:, None] for axis in self.places.T]
        return (given + spread * self.up(self.down(torch.cat(read, dim=-1)))).to(tokens.dtype)


def add_adapter(runner: "Runner", kind: RepairKind, rank: int) -> dict[str, nn.Parameter]:
    """A new one, which changes nothing yet. Returns its weights, which alone are trainable."""
    model = runner.model.requires_grad_(False)
    if kind != "llm":
        width = model.get_input_embeddings().embedding_dim
        runner.residual = TokenResidual(width, rank, layout=kind == "layout").to(runner.device)
        return dict(runner.residual.named_parameters())
    from peft import LoraConfig, inject_adapter_in_model  # slow to import

    language = set(runner.family.language_model(model).modules())  # type: ignore[union-attr]
    linear = (name for name, module in model.named_modules() if module in language and isinstance(module, nn.Linear))
    targets = [name for name in linear if _ATTENTION.search(name)]
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets), model)
    weights = {name: weight for name, weight in model.eval().named_parameters() if weight.requires_grad}
    for weight in weights.values():
        weight.data = weight.data.float()  # small steps would be lost in bfloat16
    return weights


def load_adapter(runner: "Runner", path: Path) -> None:
    facts, stored = read_adapter(path)
    weights = add_adapter(runner, facts.kind, facts.rank)
    if {name: each.shape for name, each in stored.items()} != {name: each.shape for name, each in weights.items()}:
        raise StudyError(f"{path} does not fit this model's layers. Run its repair again.")
    for name, weight in weights.items():
        weight.requires_grad_(False).copy_(torch.from_numpy(stored[name]))


@contextmanager
def switched_off(runner: "Runner") -> Iterator[None]:
    """The model as it was before its adapter."""
    residual, runner.residual = runner.residual, None
    layers = [module for module in runner.model.modules() if hasattr(module, "lora_A")]
    for layer in layers:
        layer.enable_adapters(False)
    try:
        yield
    finally:
        runner.residual = residual
        with torch.inference_mode(False):
            for layer in layers:
                layer.enable_adapters(True)
