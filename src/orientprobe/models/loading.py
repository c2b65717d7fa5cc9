"""Strict loading. transformers fills a missing weight with random numbers, and a probe scores well on those."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from torch import nn
from transformers import (
    AutoConfig,
    BitsAndBytesConfig,
    GenerationConfig,
    logging,
)

from orientprobe.checkpoints.weights import open_weights, vision_part, weight_files
from orientprobe.core.errors import StudyError
from orientprobe.models.device import GpuFull, if_it_fits
from orientprobe.models.families import Family, family_of
from orientprobe.models.fine_tune import tune
from orientprobe.models.tuned_layers import put_in

QUANTISED_BYTES = {"4bit": 0.6, "8bit": 1.1}  # a weight, with its share of the scales
WORKING_SHARE = 0.15  # of a card, left free for a batch
logging.set_verbosity_error()
logging.disable_progress_bar()


def read_family(folder: Path) -> Family:
    if not (folder / "config.json").is_file():
        raise StudyError(f"{folder} has no config.json. Name the folder that save_pretrained wrote.")
    try:
        # A checkpoint's own choice of attention can name a kernel on the hub.
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False, attn_implementation=None)
    except ValueError as error:
        raise StudyError(
            "transformers does not know this architecture, and code from a checkpoint is never run. "
            f"Use a port to transformers, often named '…-hf'. ({str(error).splitlines()[0][:150]})"
        ) from None
    if getattr(config, "quantization_config", None):
        raise StudyError("this checkpoint is already quantised. Name the full one, and set 'quantize'.")
    return family_of(config)


def load_processor(family: Family, folder: Path) -> Any:
    for choices in family.processor_files:
        if not any((folder / name).is_file() for name in choices):
            raise StudyError(
                f"{folder} has no {choices[0]}, which saving a model alone leaves out. Load the base model's "
                "processor with transformers, and call its save_pretrained on this folder."
            )
    return family.load_processor(folder)


def empty_model(family: Family, whole: bool = False) -> nn.Module:
    with init_empty_weights(include_buffers=False):
        model = family.auto_class.from_config(family.fresh_config(whole), attn_implementation=None)
    family.prepare(model)
    return model.eval()


def vision_names(family: Family, model: nn.Module) -> set[str]:
    """The names of all parameters outside the language model."""
    language = [part for part in (family.language_model(model), getattr(model, "lm_head", None)) if part]
    prefixes = tuple(f"{name}." for name, module in model.named_modules() if module in language)
    return {name for name, _ in model.named_parameters() if not name.startswith(prefixes)}


def load_model(
    family: Family,
    folder: Path,
    device: torch.device,
    dtype: torch.dtype,
    whole: bool,
    quantize: str | None = None,
    fine_tune: Path | None = None,
) -> nn.Module:
    """The whole model, or its vision side alone."""
    keys = weight_files(folder) if whole or fine_tune else vision_part(weight_files(folder))
    opened = {name: open_weights(folder / name) for name in sorted(set(keys.values()))}
    if whole and not fine_tune:
        return _load(family, folder, device, dtype, whole, quantize)
    # Handed over as tensors, since the language model's shards may never have been downloaded.
    state = {key: opened[name].get_tensor(key) for key, name in keys.items()}
    if not fine_tune:
        return _load(family, state, device, dtype, whole)
    tuned = tune(family, state, fine_tune, dtype)
    model = _load(tuned.family, tuned.weights if whole else vision_part(tuned.weights), device, dtype, whole, quantize)
    put_in(model, tuned.layers if whole else vision_part(tuned.layers))
    if whole and (folder / "generation_config.json").is_file():  # which names the tokens that end an answer
        model.generation_config = GenerationConfig.from_pretrained(folder)
    return model


def check_fine_tune(family: Family, folder: Path) -> None:
    """Needs none of the base's weights, which may not be downloaded yet."""
    put_in(empty_model(family), vision_part(tune(family, None, folder, torch.float32).layers))


def untrained_model(family: Family, device: torch.device, dtype: torch.dtype, whole: bool, seed: int) -> nn.Module:
    """Drawn on the CPU: on CUDA, one seed gives other numbers on each kind of card."""
    torch.manual_seed(seed)
    model = family.auto_class.from_config(family.fresh_config(whole), dtype=dtype, attn_implementation=None)
    if device.type != "cpu":
        return _load(family, model.state_dict(), device, dtype, whole)
    family.prepare(model)
    return model.eval()


def _load(
    family: Family,
    weights: Path | dict[str, torch.Tensor],
    device: torch.device,
    dtype: torch.dtype,
    whole: bool,
    quantize: str | None = None,
) -> nn.Module:
    """Weights are cast as they load, which spares rotary buffers."""
    options: dict[str, Any] = {"dtype": dtype, "device_map": device_map(family, device, dtype, whole, quantize)}
    options |= {"attn_implementation": None, "ignore_mismatched_sizes": True, "output_loading_info": True}
    if quantize:
        options["quantization_config"] = _quantization(family, quantize, dtype)

    def load() -> tuple[nn.Module, dict[str, Any]]:
        config = family.fresh_config(whole)
        if isinstance(weights, Path):
            return family.model_class.from_pretrained(weights, config=config, use_safetensors=True, **options)
        return family.model_class.from_pretrained(None, config=config, state_dict=weights, **options)

    try:
        model, report = if_it_fits(load)
    except GpuFull:
        raise GpuFull("The model") from None
    family.prepare(model)
    vision = vision_names(family, model)
    absent = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    statistics = {name for name, _ in model.named_buffers() if "running_" in name}  # batch norm's
    _refuse_missing(absent if whole else absent & (vision | statistics))
    _check_placement(model, vision, device)
    keep_unpacked(layer for layer in four_bit_layers(model) if layer.in_features % 64 or layer.out_features % 32)
    return model.eval()


def four_bit_layers(model: nn.Module) -> list[nn.Module]:
    return [module for module in model.modules() if hasattr(module, "support_avx512bf16_for_cpu")]


def keep_unpacked(layers: Iterable[nn.Module]) -> None:
    """On some CPUs bitsandbytes repacks 4-bit weights, in a way that suits neither odd widths nor a backward pass."""
    for layer in layers:
        layer.support_avx512bf16_for_cpu = False


def device_map(family: Family, device: torch.device, dtype: torch.dtype, whole: bool, quantize: str | None) -> str:
    """One device if the model fits it. "auto" would spread even a small model over every GPU."""
    if device.type == "cpu" or not whole or torch.cuda.device_count() == 1:
        return str(device)
    weight_bytes = QUANTISED_BYTES[quantize] if quantize else dtype.itemsize
    free, _ = torch.cuda.mem_get_info(device)
    fits = empty_model(family, whole).num_parameters() * weight_bytes < (1 - WORKING_SHARE) * free
    return str(device) if fits else "auto"


def _refuse_missing(missing: Iterable[str]) -> None:
    if names := sorted(missing):
        raise StudyError(
            f"the checkpoint lacks {len(names)} of the model's weights, or holds them under other names or shapes: "
            f"{', '.join(names[:3])}. Download or convert it again."
        )


def _check_placement(model: nn.Module, vision: set[str], device: torch.device) -> None:
    for name, weight in model.named_parameters():
        if weight.device.type != device.type:
            raise GpuFull("The model")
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
