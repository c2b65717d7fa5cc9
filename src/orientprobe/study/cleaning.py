"""`orientprobe clean`: deletes what this study's jobs wrote and no longer need."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from orientprobe.core.errors import StudyError
from orientprobe.core.files import partials
from orientprobe.job import load_spec, spec_path
from orientprobe.model_specs import ModelSpec
from orientprobe.specs import Spec
from orientprobe.study.plan_table import size
from orientprobe.study.released import released_keys
from orientprobe.study.upkeep import stamp_of
from orientprobe.summary import Summary

QUIET_SECONDS = 3600  # after which no job is taken to be writing a partial file


class Superseded(NamedTuple):
    files: list[Path]  # of one job
    is_model_work: bool

    @property
    def bytes(self) -> int:
        return sum(path.stat().st_size for path in self.files)


def superseded(summary: Summary, results: Path, kinds: Mapping[str, type[Spec]]) -> Iterator[Superseded]:
    """A file counts as ours only if a saved spec names it. The last run's stay, since `summary` may be a slip."""
    last_runs = [load_spec(results, marker.name, {Summary.rule: Summary}) for marker in results.glob("work/current/*")]
    kept = {results / path for each in (summary, *last_runs) for path in (each.path, *each.files)}
    kept = {path.resolve() for path in kept}
    for saved in sorted(results.glob("work/specs/*")):
        try:
            spec = load_spec(results, saved.name, kinds)
        except (KeyError, UnicodeError, ValidationError):  # the user's, or another release's
            continue
        path = results / spec.path
        if (
            path.resolve() in kept
            or spec.key != saved.name
            or spec.rule == "download"
            or not _is_as_written(spec, path, results)
        ):
            continue
        abandoned = [each for each in partials(path) if time.time() - each.stat().st_mtime > QUIET_SECONDS]
        outputs = [*([path] if path.exists() else []), *abandoned]
        yield Superseded([*outputs, spec_path(results, spec.key)], isinstance(spec, ModelSpec) and bool(outputs))


def _is_as_written(spec: Spec, path: Path, results: Path) -> bool:
    if not (path.exists() and (isinstance(spec, ModelSpec) or path.suffix == ".h5")):
        return True
    with suppress(StudyError):
        return stamp_of(path) in (spec.key, released_keys(results).get(spec.key))
    return False


def clean(found: list[Superseded], mode: str) -> None:
    """`mode` is list, ask or yes."""
    costly = [each for each in found if each.is_model_work]
    cheap = [each for each in found if not each.is_model_work]
    print(f"{'Would delete' if mode == 'list' else 'Deleting'} {_amount(cheap)} that cost no model's time.")
    if costly:
        print(f"\nThese took a model's time, and neither this config nor the last run uses them, {_amount(costly)}:")
        print("\n".join(f"  {each.files[0]}" for each in costly))
    if mode == "list":
        return
    agreed = bool(costly) and (mode == "yes" or _asked("Delete these too? [y/N] "))
    for each in found if agreed else cheap:
        for path in each.files:
            path.unlink()
    if costly:
        print("Deleted them." if agreed else "Kept them. 'orientprobe clean --yes' deletes them without asking.")


def _amount(found: list[Superseded]) -> str:
    return f"the files of {len(found):,} jobs ({size(sum(each.bytes for each in found))})"


def _asked(question: str) -> bool:
    try:
        return input(question).strip().lower() in ("y", "yes")
    except EOFError:
        print()
        return False
