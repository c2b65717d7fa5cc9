"""A repair's weights, as safetensors. docs/outputs.md describes the format."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from orientprobe.config.study import RepairKind
from orientprobe.core.errors import NewerFormatError, StudyError
from orientprobe.core.files import damaged

FORMAT_VERSION = 1


class Epoch(BaseModel):
    epoch: int
    train_loss: float
    validation_loss: float


class AdapterFacts(BaseModel):
    kind: RepairKind
    rank: int
    seed: int
    shuffled_labels: bool
    weights: int
    questions: list[str]  # that it was trained on
    pictures_seen: list[str]  # the digests of those that it was trained or validated on
    epochs: list[Epoch] = []
    steps: int = 0
    made_by: dict[str, Any]
    settings: str  # the job's key
    format_version: int = FORMAT_VERSION

    @property
    def best_epoch(self) -> int:
        return min(self.epochs, key=lambda each: each.validation_loss).epoch


def _digest(arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def adapter_bytes(facts: AdapterFacts, arrays: Mapping[str, np.ndarray]) -> bytes:
    return save(dict(arrays), {"orientprobe": facts.model_dump_json(), "sha256": _digest(arrays)})


def read_adapter(path: Path) -> tuple[AdapterFacts, dict[str, np.ndarray]]:
    try:
        with safe_open(path, "numpy") as file:
            if "orientprobe" not in (metadata := file.metadata() or {}):
                raise StudyError(f"{path} is not a repair's adapter. Name a file from results/adapters.")
            facts = AdapterFacts.model_validate_json(metadata["orientprobe"])
            arrays = file.get_tensors()
    except (SafetensorError, ValidationError) as error:
        raise damaged(path, "it is not a whole adapter") from error
    if facts.format_version > FORMAT_VERSION:
        raise NewerFormatError(path)
    if metadata.get("sha256") != _digest(arrays):
        raise damaged(path, "its weights differ from what was written")
    return facts, arrays
