"""A repair's weights, as safetensors. docs/outputs.md describes the format."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from orientprobe.config.study import Repairing, RepairKind
from orientprobe.core.errors import NewerFormatError, StudyError
from orientprobe.core.files import damaged

FORMAT_VERSION = 2


class Epoch(BaseModel):
    epoch: int
    train_loss: float
    validation_loss: float
    validation_divergence: float | None = None  # on the anchors


class Residual(NamedTuple):
    width: int
    rank: int
    content: bool
    layout: bool
    classes: Sequence[int] = ()


class AdapterShape(BaseModel):
    kind: RepairKind
    rank: int
    llm_rank: int = 0  # of `combined`, whose `rank` is its residual's
    classes: list[int] = []  # for each target of its probe, how many angles or classes that chooses among

    @staticmethod
    def of(kind: RepairKind, settings: Repairing) -> "AdapterShape":
        rank = settings.llm_rank if kind == "llm" else settings.rank
        return AdapterShape(kind=kind, rank=rank, llm_rank=settings.llm_rank if kind == "combined" else 0)

    @property
    def lora_rank(self) -> int:
        return self.rank if self.kind == "llm" else self.llm_rank

    def residual(self, width: int) -> Residual | None:
        """`projector` reads a third as much as `layout`, so twice the rank gives it as many weights."""
        if self.kind == "projector":
            return Residual(width, 2 * self.rank, content=True, layout=False)
        if self.kind == "llm":
            return None
        return Residual(width, self.rank, content=self.kind == "layout", layout=True, classes=self.classes)


class AdapterFacts(AdapterShape):
    seed: int
    shuffled_labels: bool
    weights: int
    questions: list[str]  # that it was trained on
    pictures_seen: list[str]  # the digests of those that it was trained or validated on
    epochs: list[Epoch] = []
    steps: int = 0
    made_by: dict[str, Any]
    settings: str  # the job's key
    # These five are new in format 2.
    prompts: list[str] = []  # one for each question and wording that it was trained on
    anchors: int = 0
    frame_size: tuple[int, int] | None = None
    places: list[tuple[float, float]] = []  # of such a frame's tokens, from -1 to 1. Zero if it does not read them
    base_folder: str = ""  # of a checkpoint that is not from the hub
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
            if json.loads(metadata["orientprobe"]).get("format_version", 1) > FORMAT_VERSION:
                raise NewerFormatError(path)
            facts = AdapterFacts.model_validate_json(metadata["orientprobe"])
            arrays = file.get_tensors()
    except (SafetensorError, ValidationError, json.JSONDecodeError) as error:
        raise damaged(path, "it is not a whole adapter") from error
    if metadata.get("sha256") != _digest(arrays):
        raise damaged(path, "its weights differ from what was written")
    return facts, arrays
