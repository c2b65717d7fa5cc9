"""Which of a checkpoint's files hold its weights, chosen as transformers chooses them."""

import re
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from orientprobe.core.errors import StudyError
from orientprobe.core.files import damaged, read_json

INDEX, SINGLE = "model.safetensors.index.json", "model.safetensors"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
# Where LLaVA's training code and its heirs save what they train besides the LoRA, such as the projector.
BESIDE_ADAPTER = (
    "non_lora_trainables.bin",
    "non_lora_state_dict.bin",
    "non_lora_trainables.safetensors",
    "non_lora_state_dict.safetensors",
)
PICKLED = (".bin", ".pt", ".pth", ".ckpt")
# A language weight that this misses is only read in vain. Strict loading would catch a vision weight that it matched.
_LANGUAGE_KEY = re.compile(r"(^|\.)(language_model|text_model|lm_head)(\.|$)|^model\.(layers|embed_tokens|norm)\.")


def named_entry(folder: Path) -> str | None:
    """A config can name its own file of weights, which then comes first."""
    return read_json(folder / "config.json").get("transformers_weights")


def entry_file(folder: Path) -> str:
    """The file that loading starts from: all the weights, or an index of shards."""
    sharded = (folder / INDEX).exists() and not (folder / SINGLE).exists()
    return named_entry(folder) or (INDEX if sharded else SINGLE)


def weight_files(folder: Path) -> dict[str, str]:
    """Each stored key, and the file that holds it."""
    entry = entry_file(folder)
    if entry.endswith(".json"):
        return read_json(folder / entry)["weight_map"]
    with open_weights(folder / entry, "numpy") as file:
        return dict.fromkeys(file.keys(), entry)


def vision_part(by_key: dict[str, Any]) -> dict[str, Any]:
    return {key: each for key, each in by_key.items() if not _LANGUAGE_KEY.search(key)}


def missing_weights(path: Path) -> StudyError:
    is_adapter = path.name == ADAPTER_WEIGHTS
    others = (each for each in sorted(path.parent.glob("*")) if each.suffix in PICKLED and "model" in each.name)
    if path.name not in (SINGLE, ADAPTER_WEIGHTS) or not (pickled := next(others, None)):
        return StudyError(f"{path} is missing. Download it again.")
    return StudyError(
        f"{pickled} is pickled, and so could run code; only safetensors are read. If you trust it, load it with "
        f"{'peft' if is_adapter else 'transformers'} and call save_pretrained, which writes {path.name}."
    )


def open_weights(path: Path, framework: str = "pt") -> Any:
    if not path.exists():
        raise missing_weights(path)
    try:
        return safe_open(path, framework=framework)
    except SafetensorError as error:
        raise damaged(path, error) from None
