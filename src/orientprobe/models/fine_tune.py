"""Lets peft load an adapter onto its base model, and parts the result into plain weights and peft's layers."""

import copy
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from accelerate import init_empty_weights
from torch import nn

from orientprobe.checkpoints.weights import ADAPTER_WEIGHTS, BESIDE_ADAPTER, open_weights
from orientprobe.core.errors import StudyError
from orientprobe.core.files import damaged
from orientprobe.models.families import Family, family_of
from orientprobe.models.older_names import PREFIX, OlderNames
from orientprobe.models.tuned_layers import FINE_TUNE, take_out

Weights = dict[str, torch.Tensor]
SAFE_TORCH = "2.10"  # before it, a crafted pickle can run code in spite of `weights_only` (CVE-2026-24747)
_PLAIN_LANGUAGE_MODEL = re.compile(r"(?!.*llava).*(vicuna|llama|mistral|qwen)", re.IGNORECASE)
_SAVED_COPY = re.compile(r"\.modules_to_save\.\w+")
# peft works these out, or saves them once for several layers and raises an error if they are missing.
_NOT_SAVED = re.compile(r"\.(ranknum|token_adapter|modules_to_save|vera_A|vera_B)\.")
_WRAPPED = re.compile(r"\.(base_layer|original_module)\b")


@dataclass
class Tuned:
    family: Family  # whose config follows a resized or untied embedding
    weights: Weights  # the base's, or those that the fine-tune puts in their place
    layers: dict[str, nn.Module]  # by their paths in the family's own class


def tune(family: Family, base: Weights | None, folder: Path, dtype: torch.dtype) -> Tuned:
    """Without the base's weights, this only proves that the adapter fits.

    The base is built as the class that the adapter was trained on, since its keys are paths in that.
    """
    from peft import PeftConfig  # slow to import

    settings = PeftConfig.from_pretrained(str(folder))
    settings.inference_mode = True
    # PiSSA and OLoRA take their start out of the base's weights, so peft must do that again.
    if getattr(settings, "init_lora_weights", None) == "eva" or (base is None and settings.peft_type == "LORA"):
        settings.init_lora_weights = True
    own, beside = _read_weights(folder)
    _refuse_other_language_model(folder, settings, beside)
    model, invented = _base_model(family, settings, base, dtype)
    try:
        with warnings.catch_warnings(action="ignore"):  # all that matters is checked here
            tuned = _apply(model, settings, own, beside)
            layers = take_out(model)
            tuned.merge_and_unload()  # only modules that were saved whole are left
    except (ValueError, RuntimeError, KeyError, TypeError) as error:
        raise _misfit(folder, error) from None
    weights = {key: value for key, value in model.state_dict().items() if key not in invented}
    if family.name != "encoder":
        return Tuned(_with_embedding_of(model, family), weights, layers)
    # A classifier, or a pair of towers, holds the encoder below some path.
    inside = next((f"{path}." for path, each in model.named_children() if isinstance(each, family.model_class)), "")
    return Tuned(family, weights, {path[len(inside) :]: layers[path] for path in layers if path.startswith(inside)})


def _read_weights(folder: Path) -> tuple[Weights, Weights]:
    """Those in peft's own file, and those that LLaVA's training code and its heirs save beside it."""
    own, beside = _read(folder / ADAPTER_WEIGHTS), Weights()
    for name in BESIDE_ADAPTER:
        if (folder / name).is_file():
            beside |= _read(folder / name)
    copies = {_SAVED_COPY.sub("", key): beside.pop(key) for key in list(beside) if _SAVED_COPY.search(key)}
    return copies | own, {_WRAPPED.sub("", key): value for key, value in beside.items()}


def _read(path: Path) -> Weights:
    if path.suffix == ".safetensors":
        file = open_weights(path)
        weights = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    elif torch.__version__ < SAFE_TORCH:  # torch's own class, which compares as a version
        raise StudyError(f"{path} is pickled, and torch before {SAFE_TORCH} could run code from it. Upgrade torch.")
    else:
        try:
            weights = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
            are_tensors = all(isinstance(each, torch.Tensor) for each in weights.values())
        except Exception:  # a broken pickle can fail in any way
            are_tensors = False
        if not are_tensors:
            raise damaged(path, "it is cut short, or holds something other than named tensors")
    return {key.removeprefix(PREFIX): value for key, value in weights.items()}


def _refuse_other_language_model(folder: Path, settings: Any, beside: Weights) -> None:
    """LLaVA's published LoRAs start from Vicuna. They fit a finished LLaVA in every shape, and mean nothing there."""
    name = settings.base_model_name_or_path or ""
    is_plain = _PLAIN_LANGUAGE_MODEL.match(Path(name).name) and not (Path(name) / "processor_config.json").is_file()
    if is_plain and any(key.startswith("model.mm_projector.") for key in beside):
        raise StudyError(
            f"the adapter in {folder} was trained on '{name}', a language model alone, whose weights a finished LLaVA "
            "no longer has. Merge it with LLaVA's own code, and convert that for transformers. If 'checkpoint' does "
            "hold those weights, empty 'base_model_name_or_path' in adapter_config.json."
        )


def _base_model(family: Family, settings: Any, base: Weights | None, dtype: torch.dtype) -> tuple[nn.Module, set[str]]:
    """Also the names of the weights that transformers made up."""
    model_class, config = _class_and_config(family, settings)
    if base is None:
        with init_empty_weights(include_buffers=False):
            return model_class(config), set()
    options = {"attn_implementation": None, "ignore_mismatched_sizes": True, "output_loading_info": True}
    model, report = model_class.from_pretrained(None, config=config, state_dict=base, dtype=dtype, **options)
    return model, {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}


def _class_and_config(family: Family, settings: Any) -> tuple[Any, Any]:
    if family.name != "encoder":
        return family.model_class, family.fresh_config(whole=True)
    named = (settings.auto_mapping or {}).get("base_model_class") or next(iter(family.config.architectures or []), "")
    model_class = getattr(transformers, named, family.model_class)
    return model_class, family.fresh_config(whole=isinstance(family.config, model_class.config_class))


@torch.no_grad()
def _apply(model: nn.Module, settings: Any, own: Weights, beside: Weights) -> nn.Module:
    from peft import PeftModel, set_peft_model_state_dict

    names = OlderNames(model)
    names.update(settings, own)
    own, beside = ({names.today(key): value for key, value in each.items()} for each in (own, beside))
    _resize_embedding(model, beside | {_WRAPPED.sub("", key): value for key, value in own.items()})
    places = model.state_dict(keep_vars=True)
    tuned = PeftModel(model, settings, FINE_TUNE)
    for key, value in beside.items():
        if key not in places or places[key].shape != value.shape:
            raise StudyError(f"{key}, saved beside it with the shape {list(value.shape)}, has no match")
        places[key].copy_(value)
    # A few kinds share weights between layers, and keep those outside the model.
    keyed = {key if key.startswith("base_model.") else PREFIX + key: value for key, value in own.items()}
    found = set_peft_model_state_dict(tuned, keyed, FINE_TUNE)
    # peft passes over weights that it finds no place for, which would leave the base model as it is.
    missing = [key for key in found.missing_keys if FINE_TUNE in key and not _NOT_SAVED.search(key)]
    if unplaced := [*found.unexpected_keys, *missing]:
        raise StudyError(f"{len(unplaced)} weights have no match, such as {unplaced[0].removeprefix(PREFIX)}")
    return tuned


def _resize_embedding(model: nn.Module, saved: Weights) -> None:
    if not hasattr(model, "lm_head"):
        return
    embedding = model.get_input_embeddings()
    both = [f"{path}.weight" for path, each in model.named_modules() if each in (embedding, model.lm_head)]
    before = len(embedding.weight)
    if (after := next((len(saved[key]) for key in both if key in saved), before)) == before:
        return
    change = f"its vocabulary has {after:,} tokens and the base's {before:,}"
    if after <= model.config.image_token_id:
        raise StudyError(f"{change}, which leaves out the image token")
    if after > before and (absent := [key for key in both if key not in saved]):
        raise StudyError(f"{change}, but {absent[0]} was not saved. Save it with save_embedding_layers=True")
    model.resize_token_embeddings(after, mean_resizing=False)


def _with_embedding_of(model: nn.Module, family: Family) -> Family:
    config, embedding = copy.deepcopy(family.config), model.get_input_embeddings().weight
    config.get_text_config().vocab_size = len(embedding)
    if embedding is not model.get_output_embeddings().weight:
        config.tie_word_embeddings = config.get_text_config().tie_word_embeddings = False
    return family_of(config)


def _misfit(folder: Path, error: Exception) -> StudyError:
    # torch's first line says only that loading failed.
    cause = " ".join(line.strip() for line in str(error).strip().splitlines()[:2])[:600].rstrip(".")
    cause = f"{cause} is missing" if isinstance(error, KeyError) else cause
    return StudyError(
        f"the adapter in {folder} does not fit its base model: {cause}. Check 'base_model_name_or_path' in its "
        "adapter_config.json, or merge it in float32 with the versions that trained it, and name the merged folder."
    )
