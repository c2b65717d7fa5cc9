"""Inspects each new checkpoint and frame size, in a process of its own."""

import atexit
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from orientprobe.checkpoints import weights
from orientprobe.checkpoints.checkpoint import SHIPPED, Checkpoint
from orientprobe.checkpoints.facts import Facts, View
from orientprobe.checkpoints.setup import FineTune
from orientprobe.checkpoints.weights import SINGLE
from orientprobe.core.errors import StudyError, under_key
from orientprobe.core.files import FileMemo, read_json, write_json
from orientprobe.core.progress import counted
from orientprobe.core.running import leave


def complete_facts(
    wanted: Sequence[tuple[str, Checkpoint, View]],
    offline: bool,
    fine_tunes: Mapping[str, FineTune | None],
    memo: FileMemo,
) -> None:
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
        for name, checkpoint in {name: checkpoint for name, checkpoint, _ in wanted}.items():
            if (fine_tune := fine_tunes[name]) and checkpoint.facts and (checkpoint.folder / "config.json").is_file():
                with under_key(f"models.{name}"):
                    _check_once(pool, memo, checkpoint, fine_tune)
    memo.save()


def _check_once(pool: Executor, memo: FileMemo, checkpoint: Checkpoint, fine_tune: FineTune) -> None:
    def fine_tune_fits(_: object) -> None:
        pool.submit(_check_fine_tune, checkpoint.folder, Path(fine_tune.folder)).result()

    memo.of_value([checkpoint.identity([]), fine_tune.digest], fine_tune_fits)


def _check_fine_tune(base: Path, fine_tune: Path) -> None:
    from orientprobe.models import loading

    loading.check_fine_tune(loading.read_family(base), fine_tune)


def _skip_clean_up() -> None:
    atexit.register(leave, 0)


def _weight_files(checkpoint: Checkpoint, folder: Path) -> tuple[set[str], set[str]]:
    """All of them, and those with the vision side. Of a hub checkpoint, only the small files are here."""
    from orientprobe.checkpoints import hub

    entry = weights.entry_file(folder)
    if not checkpoint.local:
        if not weights.named_entry(folder) and entry == weights.INDEX and hub.has_file(checkpoint.name, folder, SINGLE):
            entry = SINGLE
        if not entry.endswith(".json"):
            return {entry}, {entry}
    keys = weights.weight_files(folder)
    return set(keys.values()), set(weights.vision_part(keys).values())


def inspect_checkpoint(checkpoint: Checkpoint, view: View) -> Facts:
    from orientprobe.checkpoints import hub
    from orientprobe.models import inspection, loading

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
