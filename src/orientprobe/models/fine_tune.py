"""Merges a PEFT adapter into its base model's weights."""

import re
from pathlib import Path
from typing import Any

import torch
import transformers

from orientprobe.checkpoints.weights import ADAPTER_WEIGHTS, open_weights
from orientprobe.core.errors import StudyError
from orientprobe.models.families import Family


def merged_weights(
    family: Family, base: dict[str, torch.Tensor], folder: Path, dtype: torch.dtype
) -> dict[str, torch.Tensor]:
    """The base is built as the class that the adapter was trained on, since its keys are paths in that."""
    from peft import PeftConfig, PeftModel  # slow to import

    settings = PeftConfig.from_pretrained(str(folder))
    # Other ways of initialising change the base's weights, or need data.
    if getattr(settings, "init_lora_weights", None) in ("eva", "loftq"):
        settings.init_lora_weights = True
    model_class, config = _class_and_config(family, settings)
    options = {"attn_implementation": None, "ignore_mismatched_sizes": True, "output_loading_info": True}
    model, report = model_class.from_pretrained(None, config=config, state_dict=base, dtype=dtype, **options)
    renamed = _follow_renamed_modules(family, model, settings, folder)
    try:
        tuned = PeftModel(model, settings)
        found = tuned.load_adapter(str(folder), "default", torch_device="cpu", key_mapping=renamed)
    except (ValueError, RuntimeError, KeyError) as error:
        raise _misfit(folder, str(error).strip().splitlines()[0][:200].rstrip(".")) from None
    # peft passes over weights that it finds no place for, which would leave the base model as it is.
    if unplaced := [*found.unexpected_keys, *found.missing_keys]:
        raise _misfit(folder, f"{len(unplaced)} weights have no match, such as {unplaced[0]}")
    invented = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    return {key: value for key, value in tuned.merge_and_unload().state_dict().items() if key not in invented}


def _class_and_config(family: Family, settings: Any) -> tuple[Any, Any]:
    if family.name != "encoder":
        return family.model_class, family.fresh_config(whole=True)
    named = (settings.auto_mapping or {}).get("base_model_class") or next(iter(family.config.architectures or []), "")
    model_class = getattr(transformers, named, family.model_class)
    return model_class, family.fresh_config(whole=isinstance(family.config, model_class.config_class))


def _follow_renamed_modules(family: Family, model: Any, settings: Any, folder: Path) -> dict[str, str]:
    """Points the settings at today's paths, for an adapter from an older transformers. Returns how keys change."""
    keys = open_weights(folder / ADAPTER_WEIGHTS).keys()
    paths = {key.removeprefix("base_model.model.").partition(".lora_")[0] for key in keys if ".lora_" in key}
    modules, today = dict(model.named_modules()), {}
    for path in paths:
        options = (path, *(re.sub(old, new, path) for old, new in family.older_paths.items()))
        today[path] = next((option for option in options if option in modules), "")
    if not all(today.values()) or set(today.values()) == paths or settings.rank_pattern or settings.alpha_pattern:
        return {}
    settings.target_modules, settings.layers_to_transform = set(today.values()), None
    return {rf"^{re.escape(old)}\.": f"{new}." for old, new in today.items()}


def _misfit(folder: Path, cause: str) -> StudyError:
    return StudyError(
        f"the adapter in {folder} does not fit its base model: {cause}. Check 'base_model_name_or_path' in its "
        "adapter_config.json, or merge it with the versions that trained it, and name the merged folder."
    )
