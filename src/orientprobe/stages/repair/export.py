"""Writes a repair as a folder that loads without orientprobe."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from safetensors.numpy import save

from orientprobe.checkpoints import hub
from orientprobe.core.errors import StudyError
from orientprobe.models import standalone
from orientprobe.models.adapters import REPAIR
from orientprobe.models.loading import load_processor, read_family
from orientprobe.storage.adapters import AdapterFacts

DESCRIBED = ("backend", "class")  # of a processor, in the adapter's record. The rest are its settings


def write_repair(facts: AdapterFacts, weights: Mapping[str, np.ndarray], card: str, folder: Path) -> None:
    if facts.made_by.get("fine_tune"):
        raise StudyError("This repair lies on a PEFT fine-tune. Merge that in float32, and repair the merged model.")
    if facts.kind != "llm" and not facts.places:
        raise StudyError(
            "This repair is from 0.2.0, and lacks its tokens' places. Run its study again, and export that."
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise StudyError(f"{folder} exists already. Name a new folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent) as scratch:
        (partial := Path(scratch) / "repair").mkdir()
        _fill(partial, facts, weights)
        (partial / "README.md").write_text(card, encoding="utf-8")
        partial.replace(folder)


def _fill(folder: Path, facts: AdapterFacts, weights: Mapping[str, np.ndarray]) -> None:
    made_by = facts.made_by
    local = Path(facts.base_folder or made_by["checkpoint"]).absolute()
    if facts.base_folder and not local.is_dir():
        raise StudyError(f"{local}, which this repair was trained on, is gone. Put it back.")
    name, revision = (str(local), None) if local.is_dir() else (made_by["checkpoint"], made_by["revision"])
    _save_processor(hub.fetch_small_files(name, revision) if revision else local, made_by["preprocessing"], folder)
    own = {key: each for key, each in weights.items() if "lora_" not in key}
    residual = facts.residual(len(own["up.weight" if facts.rank else "readout.weight"])) if own else None
    if residual:
        (folder / "residual.safetensors").write_bytes(save(own | {"places": np.array(facts.places, np.float32)}))
    if facts.lora_rank:
        _save_lora({key: each for key, each in weights.items() if "lora_" in key}, facts, name, revision, folder)
    base = {"pretrained_model_name_or_path": name, "revision": revision, "dtype": made_by["dtype"]}
    repair = {"base": base, "residual": residual and residual._asdict(), "frame_size": facts.frame_size}
    (folder / "repair.json").write_text(json.dumps(repair, indent=2), encoding="utf-8")
    shutil.copyfile(standalone.__file__, folder / "load.py")


def _save_processor(base: Path, preprocessing: Mapping[str, object], folder: Path) -> None:
    processor = load_processor(read_family(base), base)
    for key, value in preprocessing.items():
        if key not in DESCRIBED:
            setattr(processor.image_processor, key, value)
    processor.save_pretrained(folder)


def _save_lora(
    weights: Mapping[str, np.ndarray], facts: AdapterFacts, base: str, revision: str | None, folder: Path
) -> None:
    from peft import LoraConfig

    layers, rank = sorted({key.partition(".lora_")[0] for key in weights}), facts.lora_rank
    config = LoraConfig(
        r=rank, lora_alpha=2 * rank, target_modules=layers, base_model_name_or_path=base, revision=revision
    )
    config.save_pretrained(str(folder))
    named = {f"base_model.model.{key.replace(f'.{REPAIR}.', '.')}": each for key, each in weights.items()}
    # Not with save_file, whose files only their owner may read.
    (folder / "adapter_model.safetensors").write_bytes(save(named, {"format": "pt"}))
