"""The weights that a repair adds to a model: LoRA in the language model, a residual on each image token, or both."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import nn

from orientprobe.core.errors import StudyError
from orientprobe.models.standalone import TokenResidual
from orientprobe.models.tuned_layers import FINE_TUNE
from orientprobe.storage.adapters import AdapterShape, read_adapter

if TYPE_CHECKING:
    from orientprobe.models.runner import Runner

REPAIR = "default"  # its name in peft, and so in the names of its stored weights
_ATTENTION = re.compile(r"(attn|attention)\.")


def add_adapter(runner: "Runner", shape: AdapterShape) -> dict[str, nn.Parameter]:
    """A new one, which changes nothing yet. Returns its weights. Nothing else is trainable."""
    model, weights = runner.model.requires_grad_(False), {}
    if settings := shape.residual(model.get_input_embeddings().weight.shape[1]):
        runner.residual = TokenResidual(**settings._asdict()).to(runner.device)
        weights = dict(runner.residual.named_parameters())
    return weights | (_add_lora(runner, shape.lora_rank) if shape.lora_rank else {})


def _add_lora(runner: "Runner", rank: int) -> dict[str, nn.Parameter]:
    from peft import LoraConfig, inject_adapter_in_model  # slow to import

    model = runner.model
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
    weights = add_adapter(runner, facts)
    if {name: each.shape for name, each in stored.items()} != {name: each.shape for name, each in weights.items()}:
        raise StudyError(f"{path} does not fit this model's layers. Run its repair again.")
    for name, weight in weights.items():
        weight.requires_grad_(False).copy_(torch.from_numpy(stored[name]))


@contextmanager
def switched_off(runner: "Runner") -> Iterator[None]:
    """The model as it was before its repair, with any fine-tune."""
    residual, runner.residual = runner.residual, None
    trainable = [weight for weight in runner.model.parameters() if weight.requires_grad]
    _switch(runner.model, [FINE_TUNE])
    try:
        yield
    finally:
        runner.residual = residual
        _switch(runner.model, [FINE_TUNE, REPAIR])
        for weight in trainable:
            weight.requires_grad_()


@torch.inference_mode(False)
def _switch(model: nn.Module, names: list[str]) -> None:
    """Each of peft's layers applies those of these adapters that it holds, in this order. All are left frozen."""
    for layer in model.modules():
        if hasattr(layer, "adapter_layer_names"):
            held = {name for part in layer.adapter_layer_names for name in getattr(layer, part)}
            layer.set_adapter([name for name in names if name in held], inference_mode=True)
