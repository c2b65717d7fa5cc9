"""Strict loading. transformers fills a missing weight with random numbers, and a probe scores well on those."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from safetensors import SafetensorError, safe_open
from torch import nn
from transformers import AutoConfig, BitsAndBytesConfig, logging
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key

from orientprobe.errors import StudyError
from orientprobe.files import damaged, read_json
from orientprobe.models.families import Family, family_of

INDEX, SINGLE = "model.safetensors.index.json", "model.safetensors"
logging.set_verbosity_error()
logging.disable_progress_bar()


def read_family(folder: Path) -> Family:
    if not (folder / "config.json").is_file():
        raise StudyError(f"{folder} has no config.json. Name the folder that save_pretrained wrote.")
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except ValueError as error:
        raise StudyError(
            "transformers does not know this architecture, and code from a checkpoint is never run. "
            f"Use a port to transformers, often named '…-hf'. ({str(error).splitlines()[0][:150]})"
        ) from None
    if getattr(config, "quantization_config", None):
        raise StudyError("this checkpoint is already quantised. Name the full one, and set 'quantize'.")
    return family_of(config)


def empty_model(family: Family, whole: bool = False) -> nn.Module:
    with init_empty_weights(include_buffers=False):
        model = family.model_class._from_config(_config(family, whole))
    family.prepare(model)
    return model.eval()


def _config(family: Family, whole: bool) -> Any:
    return family.config if whole else family.vision_config()


def vision_names(family: Family, model: nn.Module) -> set[str]:
    """The names of all parameters outside the language model."""
    language = [part for part in (family.language_model(model), getattr(model, "lm_head", None)) if part]
    prefixes = tuple(f"{name}." for name, module in model.named_modules() if module in language)
    return {name for name, _ in model.named_parameters() if not name.startswith(prefixes)}


def weight_files(folder: Path) -> dict[str, str]:
    """Each stored key, and the file that holds it."""
    if (folder / INDEX).exists():
        return read_json(folder / INDEX)["weight_map"]
    with _open(folder / SINGLE) as file:
        return dict.fromkeys(file.keys(), SINGLE)


def _open(path: Path) -> Any:
    if not path.exists():
        raise StudyError(f"{path} is missing. Download it again. Only safetensors are read, never pickled weights.")
    try:
        return safe_open(path, framework="pt")
    except SafetensorError as error:
        raise damaged(path, error) from None


def vision_files(family: Family, files: Mapping[str, str]) -> dict[str, str]:
    """The part of `files` that the vision side needs. Stored keys differ from the names in memory."""
    model = empty_model(family)
    transforms, state = get_model_conversion_mapping(model), model.state_dict()
    renamings = [transform for transform in transforms if isinstance(transform, WeightRenaming)]
    converters = [transform for transform in transforms if isinstance(transform, WeightConverter)]
    renamed = {key: rename_source_key(key, renamings, converters, model.base_model_prefix, state) for key in files}
    names = {key: key if key in state else name for key, (name, _) in renamed.items()}
    wanted = vision_names(family, model)
    if not any(converter for _, converter in renamed.values()):  # a converter makes several weights of one key
        _refuse_missing(wanted - set(names.values()))
    wanted |= {name for name, _ in model.named_buffers()}
    return {key: file for key, file in files.items() if names[key] in wanted}


def _refuse_missing(missing: Iterable[str]) -> None:
    if names := sorted(missing):
        raise StudyError(
            f"the checkpoint lacks {len(names)} of the model's weights, or holds them under other names or shapes: "
            f"{', '.join(names[:3])}. Download or convert it again."
        )


def load_model(
    family: Family, folder: Path, device: torch.device, dtype: torch.dtype, whole: bool, quantize: str | None = None
) -> nn.Module:
    """The whole model, or its vision side alone. Weights are cast as they load, which spares rotary buffers."""
    options = {"config": _config(family, whole), "dtype": dtype, "output_loading_info": True}
    options |= {
        "ignore_mismatched_sizes": True,
        "device_map": "auto" if whole and device.type == "cuda" else str(device),
    }
    if whole:
        for name in set(weight_files(folder).values()):
            _open(folder / name)
        quantization = {"quantization_config": _quantization(family, quantize, dtype)} if quantize else {}
        model, report = family.model_class.from_pretrained(folder, use_safetensors=True, **options, **quantization)
    else:
        keys = vision_files(family, weight_files(folder))
        opened = {name: _open(folder / name) for name in set(keys.values())}
        state = {key: opened[name].get_tensor(key) for key, name in keys.items()}
        model, report = family.model_class.from_pretrained(None, state_dict=state, **options)
    family.prepare(model)
    vision = vision_names(family, model)
    absent = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    _refuse_missing(absent if whole else absent & vision)
    _check_placement(model, vision, device)
    return model.eval()


def _check_placement(model: nn.Module, vision: set[str], device: torch.device) -> None:
    for name, weight in model.named_parameters():
        if weight.device.type != device.type:
            raise StudyError("The model does not fit on the GPU. Set 'quantize: 4bit', or ask for a larger card.")
        if name in vision and not weight.is_floating_point():
            raise StudyError(f"{name} on the vision side was quantised, which changes features. Remove 'quantize'.")


def _quantization(family: Family, bits: str, dtype: torch.dtype) -> BitsAndBytesConfig:
    model = empty_model(family)
    # bitsandbytes quantises the tower too unless told each full name.
    spared = {name.rpartition(".")[0] for name in vision_names(family, model) if name.endswith(".weight")}
    return BitsAndBytesConfig(
        load_in_4bit=bits == "4bit",
        load_in_8bit=bits == "8bit",
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=dtype,
        llm_int8_skip_modules=[*sorted(spared), "lm_head"],
    )


def untrained_model(family: Family, device: torch.device, dtype: torch.dtype, whole: bool, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    with device:
        model = family.model_class._from_config(_config(family, whole), dtype=dtype)
    family.prepare(model)
    return model.eval()
