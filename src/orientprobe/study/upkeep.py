"""Looks over the files in results/ before Snakemake does, so that one that exists is what its name says."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from orientprobe.core.errors import NewerFormatError, StudyError
from orientprobe.core.files import FileMemo, damaged, file_digest
from orientprobe.model_specs import Ask, Join, ModelSpec
from orientprobe.specs import Spec
from orientprobe.storage.adapters import read_adapter
from orientprobe.storage.answers import read_answers
from orientprobe.storage.embeddings import made_otherwise, read_attributes
from orientprobe.storage.results import Result
from orientprobe.summary import make_link

DOCUMENTED_STEM = re.compile(r"\d+(\.\d{1,5})?")  # a scale


class Stamped(Result):
    """Any result of a model job."""

    settings: str = ""


def stamp_of(path: Path) -> str:
    """The key that a file says it was made under. For answers by 0.1.0, which say none, its digest."""
    if path.suffix == ".h5":
        return str(read_attributes(path).get("settings"))
    if path.suffix == ".safetensors":
        return read_adapter(path)[0].settings
    stored = read_answers(path)[0] if path.suffix == ".jsonl" else Stamped.load(path)
    return stored.settings or file_digest(path)


def count_answers(path: Path) -> int:
    return len(read_answers(path))


def is_whole_json(path: Path) -> bool:
    content = path.read_bytes()
    return content.endswith(b"}") and b"\0" not in content


def unsound_files(specs: Iterable[Spec], results: Path, memo: FileMemo, released_keys: Mapping[str, str]) -> list[Path]:
    """Those that are cheap to make again. Refuses to go on with one that cost a model's time."""
    found = []
    for spec in specs:
        if not (path := results / spec.path).exists():
            continue
        try:
            if isinstance(spec, Join) and not all((results / part.path).exists() for part in spec.parts):
                raise damaged(path, "one of its shards is gone")
            _verify(spec, path, memo, released_keys.get(spec.key))
        except StudyError as error:
            if isinstance(spec, ModelSpec) or isinstance(error, NewerFormatError):
                raise
            found.append(path)
    return found


def _verify(spec: Spec, path: Path, memo: FileMemo, released_key: str | None) -> None:
    if isinstance(spec, ModelSpec) or path.suffix == ".h5":
        if memo.get(path, stamp_of) not in (spec.key, released_key):
            raise made_otherwise(path)
        if isinstance(spec, Ask) and memo.get(path, count_answers) != len(spec.question.rows):
            raise damaged(path, "it lacks some of its answers")
    elif path.suffix == ".json" and not memo.get(path, is_whole_json):
        raise damaged(path, "it is not whole")


def set_aside(link: Path) -> None:
    """Gives a real file under a documented name its own key, so that making the link never costs its content.

    Such a file is 0.1.0's, a restored backup, or a link that a copy of the folder has followed.
    """
    if link.is_symlink():
        if not link.exists():
            link.unlink()
    elif link.exists():
        target = link.with_name(f"{link.stem}.{stamp_of(link)}{link.suffix}")
        if target.exists() and (digest := file_digest(target)) != file_digest(link):
            target.replace(target.with_name(f"{target.name}.replaced-{digest}"))
        link.replace(target)
        make_link(link, target)
