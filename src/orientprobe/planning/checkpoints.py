"""What is known of each checkpoint: its fixed revision, its files and its shapes."""

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from huggingface_hub.constants import HF_HUB_CACHE

from orientprobe import weights
from orientprobe.config import Model
from orientprobe.errors import StudyError
from orientprobe.files import FileMemo, canonical, file_digest, fingerprint, read_json, write_json
from orientprobe.stimuli.survey import locate
from orientprobe.weights import SINGLE

SHIPPED = Path(__file__).with_name("shipped_checkpoints.json")
SMALL_SUFFIXES = (".json", ".jinja", ".txt", ".model")


def view_of(model: Model, size: Sequence[int]) -> dict[str, Any]:
    """All that the shapes of a model's features depend on."""
    return {"size": list(size), "images": model.images, "processor": model.processor, "taps": model.taps}


@dataclass
class Checkpoint:
    name: str
    slug: str
    asked_revision: str | None = None
    local: Path | None = None
    digests: dict[str, str] = field(default_factory=dict)  # of a local folder's files
    facts: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def named(cls, model: Model, folders: Sequence[Path], memo: FileMemo) -> "Checkpoint":
        name, folder = model.checkpoint, locate(model.checkpoint, folders)
        if folder.is_dir():
            files = (path for path in folder.iterdir() if path.suffix in (*SMALL_SUFFIXES, ".safetensors"))
            digests = {path.name: memo.get(path, file_digest) for path in files if path.is_file()}
            found = cls(name, f"folder-{fingerprint(digests)}", local=folder, digests=digests)
        elif re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name) and not folder.exists():
            slug = "--".join(filter(None, [name, model.revision])).replace("/", "--")
            found = cls(name, re.sub(r"[^\w.-]", "_", slug), model.revision)
        else:
            raise StudyError(
                f"there is no folder {folder}. Name a checkpoint's folder, or a hub name like 'org/model'."
            )
        found.facts = read_json(found.facts_path) if found.facts_path.exists() else {}
        return found

    @property
    def facts_path(self) -> Path:
        return Path("results/checkpoints") / f"{self.slug}.json"

    @property
    def folder(self) -> Path:
        snapshots = Path(HF_HUB_CACHE).absolute() / f"models--{self.name.replace('/', '--')}" / "snapshots"
        return self.local or snapshots / self.facts.get("revision", "unknown")

    def files(self, whole: bool) -> dict[str, int]:
        sizes = self.facts.get("files", {})
        return sizes if whole else {name: sizes[name] for name in self.facts.get("vision_files", [])}

    def identity(self, files: Mapping[str, int]) -> str:
        """Changes when the small files, or these files of weights, do."""
        if not self.local:
            return self.facts.get("revision", "unknown")
        used = {name: digest for name, digest in self.digests.items() if name in files or name.endswith(SMALL_SUFFIXES)}
        return fingerprint(used)

    def view(self, model: Model, size: Sequence[int] | None) -> dict[str, Any] | None:
        return self.facts.get("views", {}).get(canonical(view_of(model, size))) if size else None


def complete_facts(wanted: Sequence[tuple[str, Checkpoint, dict[str, Any]]], offline: bool) -> None:
    """Inspect each (model name, checkpoint, view) that is new. Offline, use shipped facts for what is not on disk."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # so that torch stays out of Snakemake's process
        for name, checkpoint, view in wanted:
            if canonical(view) in checkpoint.facts.get("views", {}):
                continue
            if offline and not (checkpoint.local or (checkpoint.facts_path.exists() and checkpoint.folder.is_dir())):
                checkpoint.facts = checkpoint.facts or read_json(SHIPPED).get(checkpoint.slug, {})
                continue
            try:
                checkpoint.facts = pool.submit(inspect_checkpoint, checkpoint, view).result()
            except StudyError as error:
                raise StudyError(f"models.{name} ({checkpoint.name}): {error}") from None
            write_json(checkpoint.facts_path, checkpoint.facts)


def _weight_files(checkpoint: Checkpoint, folder: Path) -> tuple[set[str], set[str]]:
    """All of them, and those with the vision side. Of a hub checkpoint, only the small files are here."""
    from orientprobe import hub

    entry = weights.entry_file(folder)
    if not checkpoint.local:
        if not weights.named_entry(folder) and entry == weights.INDEX and hub.has_file(checkpoint.name, folder, SINGLE):
            entry = SINGLE
        if not entry.endswith(".json"):
            return {entry}, {entry}
    keys = weights.weight_files(folder)
    return set(keys.values()), set(weights.vision_part(keys).values())


def inspect_checkpoint(checkpoint: Checkpoint, view: dict[str, Any]) -> dict[str, Any]:
    from orientprobe import hub
    from orientprobe.models import inspection, loading

    facts, folder = checkpoint.facts, checkpoint.folder
    if not checkpoint.local and not folder.is_dir():
        folder = hub.fetch_small_files(checkpoint.name, facts.get("revision", checkpoint.asked_revision))
    try:
        family = loading.read_family(folder)
        if not facts:
            facts = {"revision": folder.name, "views": {}} | inspection.describe_model(family, folder)
            files, vision = _weight_files(checkpoint, folder)
            if checkpoint.local:  # so that a missing weight is refused before any job
                inspection.check_vision_weights(family, folder)
            sizes = {
                name: 0 if checkpoint.local else hub.file_size(checkpoint.name, folder, name) for name in sorted(files)
            }
            facts |= {"files": sizes, "vision_files": sorted(vision)}
        facts["views"][canonical(view)] = inspection.describe_view(family, folder, facts, view)
    except StudyError:
        raise
    except Exception as error:  # an unknown architecture can fail in any way, and had better do so here
        raise StudyError(
            f"this checkpoint cannot be run on its own files ({type(error).__name__}: {str(error).strip()[:300]}). "
            "Check that its config, processor and tokenizer are whole, or see docs/adding-a-family.md."
        ) from None
    return facts
