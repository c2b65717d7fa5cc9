"""Where in a model each tap reads."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import nn

from orientprobe.config.taps import NUMBERED_TAP
from orientprobe.core.errors import StudyError, suggestion
from orientprobe.models.families import Family
from orientprobe.models.families.general import blocks_of

TapPlace = Literal["tower", "after_tower", "image_tokens", "question", "last_token"]


@dataclass(frozen=True)
class Tap:
    module: nn.Module
    place: TapPlace
    reads_input: bool = False

    @property
    def gives_one_vector(self) -> bool:
        return self.place in ("question", "last_token")

    def watch(self, visit: Callable[[torch.Tensor], torch.Tensor | None]) -> Any:
        """Call `visit` with the tensor as it passes. For `encoder` and `projector`, what it returns replaces it."""

        def on_input(_: nn.Module, args: tuple) -> tuple | None:
            changed = visit(args[0])
            return None if changed is None else (changed, *args[1:])

        def on_output(_: nn.Module, __: tuple, output: Any) -> torch.Tensor | None:
            return visit(output if isinstance(output, torch.Tensor) else output[0])

        if self.reads_input:
            return self.module.register_forward_pre_hook(on_input)
        return self.module.register_forward_hook(on_output)


def resolve_taps(family: Family, model: nn.Module, names: Iterable[str]) -> dict[str, Tap]:
    """`vision.*`, `llm.*`, `question.*` and `answer.*` become one tap a block."""
    tower = family.tower(model)
    projector = family.projector(model)
    language = family.language_model(model)

    def at(module: nn.Module, reads_input: bool = False) -> Tap:
        if language and module in set(language.modules()):
            return Tap(module, "image_tokens")
        inside = module is not tower and module in set(tower.modules())
        return Tap(module, "tower" if inside else "after_tower", reads_input)

    known = (
        {"encoder": at(projector, reads_input=True), "projector": at(projector)}
        if projector
        else {"encoder": at(tower)}
    )
    known |= {f"vision.{index}": Tap(block, "tower") for index, block in enumerate(family.vision_blocks(model))}
    for index, layer in enumerate(blocks_of(language)):
        known |= {f"llm.{index}": Tap(layer, "image_tokens"), f"answer.{index}": Tap(layer, "last_token")}
        known[f"question.{index}"] = Tap(layer, "question")
    modules = {
        path: module for path, module in model.named_modules() if path and module is not getattr(model, "lm_head", None)
    }

    taps = {}
    for name in names:
        # Stored keys have `vision_model.` in them and lack `model.`; users copy paths from either.
        shortened = name.replace("vision_model.", "")
        paths = [path for path in (name, f"model.{name}", shortened, f"model.{shortened}") if path in modules]
        siblings = [other for other in known if other.startswith(name.partition(".")[0] + ".")]
        if name in known:
            taps[name] = known[name]
        elif NUMBERED_TAP.fullmatch(name) and name.endswith("*") and siblings:
            taps |= {other: known[other] for other in siblings}
        elif paths:
            taps[name] = at(modules[paths[0]])
        elif NUMBERED_TAP.fullmatch(name) and siblings:
            raise StudyError(f"taps: there is no '{name}'. This model has {siblings[0]} to {siblings[-1]}.")
        elif NUMBERED_TAP.fullmatch(name) or name == "projector":
            raise StudyError(f"taps: there is no '{name}', since this model has no such part. Use encoder or vision.N.")
        else:
            raise StudyError(f"taps: there is no '{name}'. {suggestion(name, [*known, *modules])}")
    return taps
