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
from orientprobe.models.tuned_layers import FINE_TUNE
from orientprobe.storage.adapters import read_adapter

if TYPE_CHECKING:
    from orientprobe.models.runner import Runner

REPAIR = "default"  # its name in peft, and so in the names of its stored weights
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
        width = model.get_input_embeddings().weight.shape[1]
        runner.residual = TokenResidual(width, rank, layout=kind == "layout").to(runner.device)
        return dict(runner.residual.named_parameters())
    from peft import LoraConfig, inject_adapter_in_model  # slow to import

    language = set(runner.family.language_model(model).modules())  # type: ignore[union-attr]
    linear = (name for name, module in model.named_modules() if module in language and isinstance(module, nn.Linear))
    # A fine-tune's layer keeps the path of the one that it wraps, and holds linear layers of its own.
    targets = [name.removesuffix(".base_layer") for name in linear if _ATTENTION.search(name) and FINE_TUNE not in name]
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets), model, REPAIR)
    _switch(model, [FINE_TUNE, REPAIR])
    weights = {name: weight for name, weight in model.eval().named_parameters() if f".{REPAIR}." in name}
    for weight in weights.values():
        weight.requires_grad_().data = weight.data.float()  # small steps would be lost in bfloat16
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
    """The model as it was before its repair, with any fine-tune."""
    residual, runner.residual = runner.residual, None
    _switch(runner.model, [FINE_TUNE])
    try:
        yield
    finally:
        runner.residual = residual
        _switch(runner.model, [FINE_TUNE, REPAIR])


@torch.inference_mode(False)
def _switch(model: nn.Module, names: list[str]) -> None:
    """Each of peft's layers applies those of these adapters that it holds, in this order. All are left frozen."""
    for layer in model.modules():
        if hasattr(layer, "adapter_layer_names"):
            held = {name for part in layer.adapter_layer_names for name in getattr(layer, part)}
            layer.set_adapter([name for name in names if name in held], inference_mode=True)
