"""Moves a fine-tune's layers, unmerged, from the model that peft built into the one that runs.

Merging would round a small change away in 16 bits, and would change both of two tied weights.
"""

import copy
from collections.abc import Mapping

import torch
from accelerate.hooks import AlignDevicesHook, add_hook_to_module
from torch import nn

from orientprobe.core.errors import StudyError

FINE_TUNE = "fine_tune"  # its name in peft. A repair's is "default"


class TunedHead(nn.Module):
    """Likelihoods are worked out in float32 from the head's `weight` and `bias`, so these must hold the change too."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer
        merged = copy.deepcopy(layer).float()
        merged.merge()
        self.register_buffer("weight", merged.get_base_layer().weight, persistent=False)
        self.register_buffer("bias", merged.get_base_layer().bias, persistent=False)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return self.layer(hidden)


def take_out(model: nn.Module) -> dict[str, nn.Module]:
    """peft's layers by their paths, each without the layer that it wrapped, which gets its place back."""
    layers: dict[str, nn.Module] = {}
    for path, layer in list(model.named_modules()):
        if not hasattr(layer, "get_base_layer") or path.startswith(tuple(f"{each}." for each in layers)):
            continue
        base = layer.get_base_layer()
        if path.endswith("token_adapter"):  # whole rows, which merge exactly once no other layer shares them
            base.weight = nn.Parameter(base.weight.clone())
        elif "base_layer" in dict(layer.named_children()):
            layers[path] = TunedHead(layer) if path == "lm_head" else layer
            _innermost(layer).base_layer = nn.Identity()
            model.set_submodule(path, base)
    return layers


def put_in(model: nn.Module, layers: Mapping[str, nn.Module]) -> None:
    modules = dict(model.named_modules())
    dropped = tuple(f"{path}." for path, module in modules.items() if isinstance(module, nn.Identity))  # pooling heads
    is_spread = len({weight.device for weight in model.parameters()}) > 1
    for path, layer in layers.items():
        if f"{path}.".startswith(dropped):
            continue
        if path not in modules:
            raise StudyError(f"the adapter changes {path}, which this model lacks. Name the base that it was made for.")
        device = next(modules[path].parameters()).device
        layer.to(device).requires_grad_(False).eval()
        if is_spread:
            add_hook_to_module(layer, AlignDevicesHook(device))
        _innermost(layer).base_layer = modules[path]
        model.set_submodule(path, layer)


def _innermost(layer: nn.Module) -> nn.Module:
    """peft nests its layers where several weights of one module are tuned."""
    return [each for each in layer.modules() if "base_layer" in dict(each.named_children())][-1]
