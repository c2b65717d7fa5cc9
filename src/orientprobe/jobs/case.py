"""A case is one model on one set at one scale or, with no model, the set itself. Tables are made case by case."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from orientprobe.jobs.place import Role
from orientprobe.storage.results import Result

PLACE = "model set scale"  # the columns that most tables start with
Row = tuple[str, Mapping[str, Any]]  # a table's name, and one row of it or, where values are arrays, several


class Case(BaseModel):
    model: str
    set: str
    scale: str
    files: dict[str, dict[Role, list[str]]]  # by the name that each job was planned under
    shards: list[str] = []  # the keys of a set's pixels, whose specs say how to draw its frames
    frames_seen: int = 0  # of photos that the model's adapter has learned from
    untested_photos: list[str] = []  # those photos, if the adapter could flatter a probe or steering

    @property
    def paths(self) -> list[str]:
        return [path for by_role in self.files.values() for paths in by_role.values() for path in paths]


SomeResult = TypeVar("SomeResult", bound=Result)


class CaseResults:
    """A case's files, each of which is read once."""

    def __init__(self, case: Case, results: Path, seed: int) -> None:
        self.case, self.results, self.seed = case, results, seed
        self.place = {"model": case.model, "set": case.set, "scale": case.scale}
        self._loaded: dict[str, Any] = {}

    def paths(self, name: str) -> list[str]:
        """Of the trained model's jobs."""
        return self.case.files.get(name, {}).get("trained", [])

    def load(self, path: str, kind: type[SomeResult]) -> SomeResult:
        if path not in self._loaded:
            self._loaded[path] = kind.load(self.results / path)
        return self._loaded[path]

    def by_role(self, name: str, kind: type[SomeResult]) -> dict[Role, SomeResult]:
        """An analysis of the model, and of its controls. Empty if the case has none."""
        return {role: self.load(path, kind) for role, (path,) in self.case.files.get(name, {}).items()}

    def provenance(self, stage: str, made_by: Mapping[str, Any]) -> Row:
        nested = {key: json.dumps(value, sort_keys=True) for key, value in made_by.items() if isinstance(value, dict)}
        return "provenance", {**made_by, **nested, **self.place, "stage": stage}

    def prompt(self, stage: str, made_by: Mapping[str, Any], prompt: str, **which: Any) -> Row:
        words = {"prompt": prompt, "system_prompt": made_by.get("system_prompt")}
        return "prompts", {**self.place, "stage": stage, **which, **words}


@dataclass(frozen=True)
class StageTables:
    """A stage's tables.py has one, named TABLES."""

    columns: Mapping[str, str]  # for each table
    rows: Callable[[CaseResults], Iterable[Row]]
    # Rows that compare the models on one set and scale. Its cases come one at a time, since they can be large.
    rows_across_models: Callable[[Sequence[Case], Path], Iterable[Row]] = lambda cases, results: ()
