"""The spec of the whole study's tables and report."""

from pathlib import Path

from pydantic import BaseModel

from orientprobe.config.study import Study
from orientprobe.core.keys import Unkeyed
from orientprobe.core.specs import Cost, Spec, load_spec
from orientprobe.jobs.case import Case
from orientprobe.jobs.specs import FrameSpec
from orientprobe.stages import all_spec_kinds
from orientprobe.stimuli.recipe import Recipe
from orientprobe.stimuli.shards import joined


class Missing(BaseModel):
    model: str
    set: str
    scale: str
    source: str
    stage: str


class Summary(Spec):
    rule = "tables"
    is_stored = False
    config: Study
    cases: list[Case]
    missing: list[Missing]
    links: dict[str, str]  # each documented name, and the file that it should lead to
    files: Unkeyed[list[str]]  # all that the study's jobs write and read. `orientprobe clean` keeps these
    report_cost: Unkeyed[Cost]
    notes: list[str] = []  # on files that were left out

    @property
    def path(self) -> str:
        """The marker that says which study the tables and the report belong to."""
        return f"work/current/{self.key}"

    @property
    def needs(self) -> list[str]:
        return sorted({path for case in self.cases for path in case.paths})

    def recipe(self, results: Path, name: str, scale: str) -> Recipe:
        case = next(case for case in self.cases if (case.model, case.set, case.scale) == ("", name, scale))
        kinds = [kind for kind in all_spec_kinds() if issubclass(kind, FrameSpec)]
        return joined([load_spec(results, key, kinds).recipe for key in case.shards])


def every_spec_kind() -> list[type[Spec]]:
    return [*all_spec_kinds(), Summary]
