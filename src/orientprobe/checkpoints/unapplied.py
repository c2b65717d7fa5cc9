"""Weights in a folder that loading would pass over. They may be the very ones that were trained."""

import re
from collections.abc import Collection
from pathlib import Path

from orientprobe.checkpoints.weights import ADAPTER_CONFIG, BESIDE_ADAPTER, PICKLED, weight_files
from orientprobe.core.errors import StudyError

_TRAINING_STATE = re.compile(r"(rank\d+-of-\d+-)?(optimizer|scheduler|scaler|rng_state|random_states|training_args)")
# The whole model or adapter once more: pickled, in shards, in another precision, or for another library.
_VARIANT = r"(\.b?fp?\d+)?(-\d+-of-\d+)?(\.b?fp?\d+)?(-\d+-of-\d+)?\.\w+"
_WHOLE_MODEL = re.compile(rf"((open_clip_|openvino_)?(pytorch_)?model|consolidated(\.\d+)?){_VARIANT}")
_ADAPTER = re.compile(rf"adapter_model{_VARIANT}")


def refuse_unapplied(folder: Path, base_files: Collection[str]) -> None:
    """`base_files` are those that the base model is read from, if that lies in this folder."""
    has_adapter = (folder / ADAPTER_CONFIG).is_file()

    def is_accounted_for(name: str) -> bool:
        of_base = base_files and (name in base_files or _WHOLE_MODEL.fullmatch(name))
        of_adapter = has_adapter and (name in BESIDE_ADAPTER or _ADAPTER.fullmatch(name))
        return bool(of_base or of_adapter or _TRAINING_STATE.match(name) or name.startswith("."))

    weights = (path for path in sorted(folder.iterdir()) if path.suffix in (".safetensors", *PICKLED))
    if unapplied := [path.name for path in weights if not is_accounted_for(path.name)]:
        raise StudyError(
            f"{folder} holds weights that would not be applied: {', '.join(unapplied[:5])}. If they belong to the "
            "model, load them into it, call save_pretrained, and name that folder. If not, move them away."
        )
    if base_files and (key := next((key for key in weight_files(folder) if ".lora_" in key), None)):
        raise StudyError(
            f"{folder} holds a LoRA among the model's own weights, such as {key}, which would not be applied. Save the "
            "adapter alone with peft's save_pretrained, and name that folder."
        )
