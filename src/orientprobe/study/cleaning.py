"""`orientprobe clean`: deletes what this study's jobs wrote and no longer need."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from orientprobe.core.errors import StudyError
from orientprobe.core.files import is_real_file, partials
from orientprobe.core.specs import Spec, key_in, spec_path
from orientprobe.study.migrations import earlier_stamps, load_any_spec, saved_specs
from orientprobe.study.plan_table import size
from orientprobe.study.summary import Summary
from orientprobe.study.upkeep import has_stamp, stamp_of

QUIET_SECONDS = 3600  # after which no job is taken to be writing a partial file


class Superseded(NamedTuple):
    """What is left of one job."""

    output: Path
    files: list[Path]
    bytes: int
    is_model_work: bool


def superseded(summary: Summary, results: Path) -> Iterator[Superseded]:
    """A file counts as ours only if a saved spec names it. The last run's stay, since `summary` may be a slip."""
    last_runs = [load_any_spec(results, marker.name) for marker in results.glob("work/current/*")]
    summaries = [each for each in (summary, *last_runs) if isinstance(each, Summary)]
    kept = {results / path for each in summaries for path in (each.path, *each.files)}
    kept_contents, stamps = {path.resolve() for path in kept}, earlier_stamps(results)
    logs = {key_in(path.name): path for path in results.glob("logs/*/**/*.log")}
    for spec in saved_specs(results):
        if (output := results / spec.path) in kept:
            continue
        stored = results / spec.store_path if spec.store_key else output.resolve()
        contents = [path for path in dict.fromkeys([stored, output]) if is_real_file(path)]
        if not all(_is_as_written(spec, path, stamps) for path in contents):
            continue
        contents += (path for path in partials(stored) if time.time() - path.stat().st_mtime > QUIET_SECONDS)
        unused = [path for path in contents if path.resolve() not in kept_contents]
        records = [output] if output.is_symlink() else []
        records += [*filter(None, [logs.get(spec.key)]), spec_path(results, spec.key)]
        total = sum(path.stat().st_size for path in unused)
        yield Superseded(output, [*unused, *records], total, spec.is_model_work and bool(unused))


def _is_as_written(spec: Spec, path: Path, stamps: Mapping[str, str]) -> bool:
    try:
        return not has_stamp(spec) or stamp_of(path) in (spec.store_key, spec.key, stamps.get(path.stem))
    except StudyError:
        return False


def clean(found: list[Superseded], mode: str) -> None:
    """`mode` is list, ask or yes."""
    costly = [each for each in found if each.is_model_work]
    cheap = [each for each in found if not each.is_model_work]
    print(f"{'Would delete' if mode == 'list' else 'Deleting'} {_amount(cheap)} that cost no model's time.")
    if costly:
        print(f"\nThese took a model's time, and neither this config nor the last run uses them, {_amount(costly)}:")
        print("\n".join(f"  {each.output}" for each in costly))
    if mode == "list":
        return
    agreed = bool(costly) and (mode == "yes" or _asked("Delete these too? [y/N] "))
    for each in found if agreed else cheap:
        for path in each.files:
            path.unlink(missing_ok=True)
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
