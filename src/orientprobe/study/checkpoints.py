"""What is known of each checkpoint: its fixed revision, its files and its shapes."""

import atexit
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

from orientprobe import weights
from orientprobe.config import Model
from orientprobe.errors import StudyError
from orientprobe.facts import Facts, Shapes, View
from orientprobe.files import FileMemo, file_digest, file_stamp, fingerprint, read_json, write_json
from orientprobe.job import leave
from orientprobe.model_specs import LocalFile
from orientprobe.progress import counted
from orientprobe.stimuli.collection import locate
from orientprobe.weights import SINGLE

SHIPPED = Path(__file__).with_name("shipped_checkpoints.json")
# The small files that transformers reads. Notes and training logs lie in such folders too.
SMALL_FILE = re.compile(
    r"((generation|(video_)?preprocessor|processor|tokenizer|adapter)_)?config\.json|chat_template\.\w+|merges\.txt"
    r"|(tokenizer|vocab|special_tokens_map|added_tokens|tekken)\.(json|txt)|.*\.model|.*\.safetensors\.index\.json"
)


def view_of(model: Model, size: tuple[int, int]) -> View:
    return View(size=size, images=model.images, processor=model.processor, taps=model.taps)


@dataclass
class Checkpoint:
    name: str
    slug: str
    facts_path: Path
    asked_revision: str | None = None
    local: Path | None = None
    local_files: dict[str, LocalFile] = field(default_factory=dict)
    facts: Facts | None = None

    @classmethod
    def named(cls, model: Model, folders: Sequence[Path], memo: FileMemo, results: Path) -> "Checkpoint":
        name, folder = model.checkpoint, locate(model.checkpoint, folders)
        files = local_files(folder, memo) if folder.is_dir() else {}
        if folder.is_dir():
            slug = f"folder-{fingerprint({name: file.digest for name, file in files.items()})}"
        elif re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name) and not folder.exists():
            slug = re.sub(r"[^\w.-]", "_", "--".join(filter(None, [name, model.revision])).replace("/", "--"))
        else:
            raise StudyError(
                f"there is no folder {folder}. Name a checkpoint's folder, or a hub name like 'org/model'."
            )
        path = results / "checkpoints" / f"{slug}.json"
        facts = Facts.model_validate(read_json(path)) if path.exists() else None
        return cls(name, slug, path, model.revision, folder if folder.is_dir() else None, files, facts)

    @property
    def folder(self) -> Path:
        snapshots = Path(HF_HUB_CACHE).absolute() / f"models--{self.name.replace('/', '--')}" / "snapshots"
        return self.local or snapshots / self.identity([])

    def weight_files(self, whole: bool) -> list[str]:
        return [] if not self.facts else list(self.facts.files) if whole else self.facts.vision_files

    def files_read(self, weight_files: Iterable[str]) -> dict[str, LocalFile]:
        """Of a folder: its small files, and these."""
        wanted = set(weight_files)
        return {name: file for name, file in self.local_files.items() if name in wanted or SMALL_FILE.fullmatch(name)}

    def identity(self, weight_files: Iterable[str]) -> str:
        """Changes when the small files, or these files of weights, do."""
        if self.local:
            return fingerprint({name: file.digest for name, file in self.files_read(weight_files).items()})
        return self.facts.revision if self.facts else "unknown"

    def shapes(self, model: Model, size: tuple[int, int] | None) -> Shapes | None:
        return self.facts.views.get(view_of(model, size).name) if self.facts and size else None


def local_files(folder: Path, memo: FileMemo) -> dict[str, LocalFile]:
    files = (path for path in folder.iterdir() if path.suffix == ".safetensors" or SMALL_FILE.fullmatch(path.name))
    return {
        path.name: LocalFile(stamp=file_stamp(path), digest=memo.get(path, file_digest))
        for path in files
        if path.is_file()
    }


def complete_facts(wanted: Sequence[tuple[str, Checkpoint, View]], offline: bool) -> None:
    """Inspect each (model name, checkpoint, view) that is new. Offline, use shipped facts for what is not on disk."""
    # So that torch stays out of Snakemake's process.
    with ProcessPoolExecutor(1, get_context("spawn"), initializer=_skip_clean_up) as pool:
        for name, checkpoint, view in counted(wanted, "models and frame sizes", len(wanted)):
            if checkpoint.facts and view.name in checkpoint.facts.views:
                continue
            if offline and not (checkpoint.local or (checkpoint.facts_path.exists() and checkpoint.folder.is_dir())):
                if not checkpoint.facts and (shipped := read_json(SHIPPED).get(checkpoint.slug)):
                    checkpoint.facts = Facts.model_validate(shipped)
                continue
            try:
                checkpoint.facts = facts = pool.submit(inspect_checkpoint, checkpoint, view).result()
            except StudyError as error:
                raise StudyError(f"models.{name} ({checkpoint.name}): {error}") from None
            write_json(checkpoint.facts_path, facts.model_dump())


def _skip_clean_up() -> None:
    atexit.register(leave, 0)


def _weight_files(checkpoint: Checkpoint, folder: Path) -> tuple[set[str], set[str]]:
    """All of them, and those with the vision side. Of a hub checkpoint, only the small files are here."""
    from orientprobe.study import hub

    entry = weights.entry_file(folder)
    if not checkpoint.local:
        if not weights.named_entry(folder) and entry == weights.INDEX and hub.has_file(checkpoint.name, folder, SINGLE):
            entry = SINGLE
        if not entry.endswith(".json"):
            return {entry}, {entry}
    keys = weights.weight_files(folder)
    return set(keys.values()), set(weights.vision_part(keys).values())


def inspect_checkpoint(checkpoint: Checkpoint, view: View) -> Facts:
    from orientprobe.models import inspection, loading
    from orientprobe.study import hub

    facts, folder = checkpoint.facts, checkpoint.folder
    if not checkpoint.local and not folder.is_dir():
        folder = hub.fetch_small_files(checkpoint.name, facts.revision if facts else checkpoint.asked_revision)
    if not checkpoint.local and (folder / weights.ADAPTER_CONFIG).exists():
        raise StudyError(f"this holds a PEFT adapter. Run 'hf download {checkpoint.name} --local-dir D', and name D.")
    try:
        family = loading.read_family(folder)
        if not facts:
            architecture = inspection.describe_model(family, folder)
            files, vision = map(sorted, _weight_files(checkpoint, folder))
            if checkpoint.local:  # so that a missing weight is refused before any job
                inspection.check_vision_weights(family, folder)
            sizes = {name: 0 if checkpoint.local else hub.file_size(checkpoint.name, folder, name) for name in files}
            facts = Facts(**dict(architecture), revision=folder.name, files=sizes, vision_files=vision)
        facts.views[view.name] = inspection.describe_view(family, folder, facts, view)
    except StudyError:
        raise
    except Exception as error:  # an unknown architecture can fail in any way, and had better do so here
        raise StudyError(
            f"this checkpoint cannot be run on its own files ({type(error).__name__}: {str(error).strip()[:300]}). "
            "Check that its config, processor and tokenizer are whole, or see docs/adding-a-family.md."
        ) from None
    return facts
