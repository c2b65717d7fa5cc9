"""A folder with a PEFT adapter, and the base model that it belongs to."""

import re
from collections.abc import Sequence
from pathlib import Path

from orientprobe.checkpoints.checkpoint import local_files
from orientprobe.checkpoints.setup import FineTune
from orientprobe.checkpoints.weights import ADAPTER_CONFIG, ADAPTER_WEIGHTS, entry_file, missing_weights
from orientprobe.config.study import Model
from orientprobe.core.errors import StudyError
from orientprobe.core.files import FileMemo, fingerprint, read_json
from orientprobe.stimuli.collection import locate

UNMERGEABLE = re.compile("PROMPT|PREFIX|P_TUNING|CPT")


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
    if UNMERGEABLE.search(kind := str(settings.get("peft_type"))):
        raise StudyError(f"{folder} holds an adapter of the kind {kind}, which changes no weights. Name a LoRA.")
    files = local_files(folder, memo)
    fine_tune = FineTune(
        folder=str(folder), files=files, digest=fingerprint({name: file.digest for name, file in files.items()})
    )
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
