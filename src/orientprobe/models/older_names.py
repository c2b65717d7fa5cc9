"""An adapter's keys and settings are paths in the model that it was trained on. This points them at today's."""

import re
from collections.abc import Iterable
from typing import Any

from torch import nn

from orientprobe.core.errors import StudyError

PREFIX = "base_model.model."  # which peft puts before each path
# A path may need several of these, in this order. The model decides which, so none need name its family.
_RENAMES = {
    # The original LLaVA
    r"^model\.mm_projector\.0\b": "model.multi_modal_projector.linear_1",
    r"^model\.mm_projector\.2\b": "model.multi_modal_projector.linear_2",
    r"^model\.vision_tower\.vision_tower\b": "model.vision_tower",
    # transformers up to 4.51
    r"^language_model\.lm_head\b": "lm_head",
    r"^language_model\.model\b": "model.language_model",
    r"^model\.(layers|embed_tokens|norm)\b": r"model.language_model.\1",
    r"^(vision_tower|visual|multi_modal_projector|image_newline)\b": r"model.\1",
    # All of transformers 4
    r"\bvision_model\.": "",
    r"\bencoder\.layer\.": "layers.",
    r"\battention\.(?:attention|self)\.(?=query|key|value)([qkv])\w+": r"attention.\1_proj",
    r"\battention\.output\.dense\b": "attention.o_proj",
    r"\bintermediate\.dense\b": "mlp.fc1",
    r"\boutput\.dense\b": "mlp.fc2",
}
_WRAPPERS = ("base_layer", "original_module", "modules_to_save", "token_adapter")  # peft's, around a module's weights


class OlderNames:
    def __init__(self, model: nn.Module) -> None:
        self.modules = dict(model.named_modules(remove_duplicate=False))

    def today(self, key: str) -> str:
        """The spelling that leads deepest into the model. If none is better, the key itself."""
        spellings = [key]
        for old, new in _RENAMES.items():
            spellings = list(dict.fromkeys([*spellings, *(re.sub(old, new, each) for each in spellings)]))
        return min(spellings, key=lambda spelling: len(self._split(spelling)[1]))

    def _split(self, key: str) -> tuple[str, list[str]]:
        """The deepest module on a key's way, and the parts of the key that follow it."""
        parts = key.split(".")
        depth = max(depth for depth in range(len(parts) + 1) if ".".join(parts[:depth]) in self.modules)
        return ".".join(parts[:depth]), parts[depth:]

    def update(self, settings: Any, keys: Iterable[str]) -> None:
        """A pattern that was written for old paths would match other modules today, or silently none."""
        renamed = {key: self.today(key) for key in keys}
        if getattr(settings, "alpha_pattern", None):
            for key in renamed.values():  # peft may know a new name for it, but would not rename the pattern
                if ".lora_" in key and key.partition(".lora_")[0] not in self.modules:
                    raise StudyError(f"it has an alpha_pattern, and {key} has no match")
        if all(old == new for old, new in renamed.items()):
            return
        targets = {}
        for old, new in renamed.items():
            path, rest = self._split(new)
            is_plain_weight = rest[0] in _WRAPPERS or hasattr(self.modules[path], rest[0])
            if path and not is_plain_weight:
                targets[old.removesuffix("." + ".".join(rest))] = path
        settings.target_modules = set(targets.values())
        settings.exclude_modules = settings.layers_to_transform = settings.layers_pattern = None
        for name in ("rank_pattern", "alpha_pattern"):
            if patterns := getattr(settings, name, None):
                setattr(settings, name, _by_exact_path(patterns, targets))
        if named := getattr(settings, "feedforward_modules", None):
            settings.feedforward_modules = {new for old, new in targets.items() if _is_named(old, named)}
        if saved := getattr(settings, "modules_to_save", None):
            settings.modules_to_save = [self._module_today(name) for name in saved]
        if isinstance(tokens := getattr(settings, "trainable_token_indices", None), dict):
            settings.trainable_token_indices = {self._module_today(name): each for name, each in tokens.items()}

    def _module_today(self, name: str) -> str:
        """The mere end of a path stays as it is."""
        return path if (path := self.today(name)) in self.modules else name


def _by_exact_path(patterns: dict[str, Any], targets: dict[str, str]) -> dict[str, Any]:
    """As in peft, the first pattern that matches the end of a path counts."""
    exact = {}
    for old, new in targets.items():
        if matching := [value for pattern, value in patterns.items() if re.match(rf"(.*\.)?({pattern})$", old)]:
            exact[f"^{re.escape(new)}"] = matching[0]
    return exact


def _is_named(path: str, names: str | Iterable[str]) -> bool:
    return bool(re.fullmatch(names, path)) if isinstance(names, str) else path.endswith(tuple(names))
