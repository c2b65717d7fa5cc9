"""A folder with a PEFT adapter, and the base model that it belongs to."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orientprobe.checkpoints.checkpoint import local_files
from orientprobe.checkpoints.setup import FineTune, digest_of
from orientprobe.checkpoints.weights import ADAPTER_CONFIG, ADAPTER_WEIGHTS, BESIDE_ADAPTER, entry_file, missing_weights
from orientprobe.config.study import Model
from orientprobe.core.errors import StudyError
from orientprobe.core.files import FileMemo, read_json
from orientprobe.stimuli.collection import locate

# Those whose layers work on their own. Others need peft's model around them, or have not been tried.
KINDS = ("LORA", "ADALORA", "IA3", "LOHA", "LOKR", "OFT", "VERA", "LN_TUNING")
UNSUPPORTED_SETTINGS = ("alora_invocation_tokens", "layer_replication", "arrow_config")
# Values of `init_lora_weights`. Any other changes the base's weights by chance, by data or by machine.
LEAVES_THE_BASE = (True, False, "gaussian", "eva", "orthogonal", "mica", "nora")
REPEATABLE = ("pissa", "olora")


def base_and_fine_tune(model: Model, folders: Sequence[Path], memo: FileMemo) -> tuple[Model, FineTune | None]:
    """The adapter may be the `checkpoint`, lie beside its weights, or be named as the `adapter`."""
    named = [locate(name, folders) for name in (model.checkpoint, model.adapter) if name]
    adapters = list(dict.fromkeys(folder for folder in named if (folder / ADAPTER_CONFIG).is_file()))
    if not adapters:
        return model, None
    if len(adapters) > 1:
        raise StudyError(f"both {adapters[0]} and {adapters[1]} hold an adapter. Name the base model alone.")
    folder, settings = adapters[0], read_json(adapters[0] / ADAPTER_CONFIG)
    if not (folder / ADAPTER_WEIGHTS).is_file():
        raise missing_weights(folder / ADAPTER_WEIGHTS)
    _refuse_unsupported(folder, settings, model)
    files = local_files(folder, memo)
    is_ordinary = (
        settings["peft_type"] == "LORA"
        and settings.get("init_lora_weights", True) in LEAVES_THE_BASE
        and not settings.get("alpha_pattern")
        and files.keys().isdisjoint(BESIDE_ADAPTER)
    )
    fine_tune = FineTune(folder=str(folder), files=files, digest=digest_of(files), is_ordinary=is_ordinary)
    base = model.model_copy(update={"adapter": None} if folder == named[-1] else {})
    if folder != named[0] or ((folder / "config.json").is_file() and (folder / entry_file(folder)).is_file()):
        return base, fine_tune
    name = settings.get("base_model_name_or_path") or ""
    nearby = next((each for each in (folder.parent / name, locate(name, folders)) if name and each.is_dir()), None)
    if not nearby and not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise StudyError(
            f"{folder} holds an adapter for '{name}', which is not here. Name the base model as 'checkpoint', and "
            "this folder as 'adapter'."
        )
    revision = model.revision or settings.get("revision")
    return base.model_copy(update={"checkpoint": str(nearby or name), "revision": revision}), fine_tune


def _refuse_unsupported(folder: Path, settings: dict[str, Any], model: Model) -> None:
    if (kind := settings.get("peft_type")) not in KINDS:
        raise StudyError(
            f"{folder} holds an adapter of the kind {kind}, and only {', '.join(KINDS)} are applied. If peft can merge "
            "it, do so in float32, and name the merged folder."
        )
    for name in filter(settings.get, UNSUPPORTED_SETTINGS):
        raise StudyError(f"the adapter in {folder} has '{name}', which cannot be applied. Name one without it.")
    if (start := settings.get("init_lora_weights", True)) not in (*LEAVES_THE_BASE, *REPEATABLE):
        raise StudyError(
            f"the adapter in {folder} has 'init_lora_weights: {start}', which changed the base's weights in a way that "
            "cannot be repeated. If that changed base was saved, name it as 'checkpoint', and set 'init_lora_weights' "
            f"to true in {ADAPTER_CONFIG}. Or save the adapter with peft's path_initial_model_for_weight_conversion."
        )
    if model.quantize and kind != "LORA":
        raise StudyError(f"{folder} holds an adapter of the kind {kind}, and 'quantize' needs a LoRA. Remove it.")
