"""What a job is to make. A spec's key stands in its output's name, so a stale file is a missing file."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel

from orientprobe.core.files import FileMemo, atomic
from orientprobe.core.keys import Keyed, Unkeyed

STORE = "_store"  # no model can have this name


class Cost(BaseModel):
    seconds: float = 1
    threads: int = 1
    memory_mb: float = 1000
    gpu_bytes: float = 0  # the least that it needs, with batches of one frame
    disk: float = 0
    download: float = 0
    frames: int = 0
    gpu: bool = False
    known: bool = True
    is_short: bool = False  # whether it shares a submission on a cluster


class Spec(Keyed):
    """All of one job's settings.

    Its file lies in a store, under a key that holds none of the config's names, and its rule's output is a link to
    that. So Snakemake never deletes the file, and a job that is started again only makes the link.
    """

    rule: ClassVar[str]
    version: ClassVar[int] = 1  # raise it when a change to the code changes what the rule writes
    is_stored: ClassVar[bool] = True
    is_model_work: ClassVar[bool] = False
    is_in_tables: ClassVar[bool] = False
    has_documented_name: ClassVar[bool] = False  # its path without the key
    cost: Unkeyed[Cost] = Cost()
    store_key: Unkeyed[str] = ""
    waits_for: Unkeyed[list[str]] = []  # the inputs that Snakemake is told of

    def identity(self) -> Any:
        return [self.rule, self.version, super().identity()]

    def run(self, results: Path, output: Path) -> None:
        """By default, `run` of the run.py beside the spec. Only now is that imported, and torch with it."""
        import_module("..run", type(self).__module__).run(self, results, output)

    def check_whole(self, path: Path, memo: FileMemo) -> None:
        """Raises a StudyError for a file that opens and yet lacks a part."""

    def anonymous(self, store_keys: Mapping[str, str]) -> Self:
        """Without the names of its model and set. `store_keys` has those of other jobs, by their paths."""
        return self

    @property
    def path(self) -> str:
        """Of the rule's output, below results/."""
        raise NotImplementedError

    @property
    def needs(self) -> list[str]:
        """The paths of the other jobs' outputs that it reads."""
        return []

    @property
    def store_path(self) -> str:
        path = Path(self.path)
        return f"{path.parts[0]}/{STORE}/{self.store_key}{path.suffix}" if self.is_stored else self.path

    @property
    def documented_name(self) -> str:
        return self.path.replace(f".{self.key}.", ".")

    @property
    def title(self) -> str:
        """Tells the job from others of its rule, in the terminal."""
        return re.sub(r"^(work/)?\w+/|\.?[0-9a-fij][0-9a-f]{19}.*", "", self.path)

    @property
    def owner(self) -> str:
        """The model in whose row of the plan this job counts."""
        return ""


SomeSpec = TypeVar("SomeSpec", bound=Spec)


def key_in(path: str) -> str:
    """Of the job whose output this is."""
    return Path(path).stem.rpartition(".")[2]


def spec_path(results: Path, key: str) -> Path:
    return results / "work" / "specs" / key


def save_spec(results: Path, spec: Spec) -> Path:
    """Its rule on the first line, and its fields as JSON on the second. An unchanged file keeps its date."""
    path = spec_path(results, spec.key)
    content = f"{spec.rule}\n{spec.model_dump_json()}\n".encode()
    with suppress(FileNotFoundError):
        if path.read_bytes() == content:
            return path
    with atomic(path) as partial:
        partial.write_bytes(content)
    return path


def load_spec(results: Path, key: str, kinds: Iterable[type[SomeSpec]]) -> SomeSpec:
    rule, _, fields = spec_path(results, key).read_text(encoding="utf-8").partition("\n")
    return {kind.rule: kind for kind in kinds}[rule].model_validate_json(fields)
