"""The spec of the whole study's tables and report, and the names without a key that lead to its files."""

from pathlib import Path

from pydantic import BaseModel

from orientprobe.config.study import Study
from orientprobe.core.files import KEY_LENGTH, atomic
from orientprobe.core.keys import Unkeyed
from orientprobe.job import load_spec
from orientprobe.model_specs import Pixels
from orientprobe.specs import Cost, Role, Spec
from orientprobe.stimuli.recipe import Recipe
from orientprobe.stimuli.shards import joined

LINKED = ("embeddings/*/*/*.h5", "answers/*/*/*.jsonl", "adapters/*/*/*/*.safetensors")


class Repaired(BaseModel):
    adapter: str
    choices: str


class Case(BaseModel):
    """Where the results lie for one model on one set at one scale, or with no model, for the set itself."""

    model: str
    set: str
    scale: str
    analyses: dict[str, dict[Role, str]]  # by rule
    shards: list[str] = []  # the keys of a set's pixels, whose specs say how to draw its frames
    answers: str | None = None
    steering: str | None = None
    choices: list[str] = []
    traces: list[str] = []
    repairs: list[Repaired] = []
    frames_seen: int = 0  # of photos that the model's adapter has learned from
    untested_photos: list[str] = []  # those photos, if the adapter could flatter a probe or steering

    @property
    def paths(self) -> list[str]:
        analysed = [path for by_role in self.analyses.values() for path in by_role.values()]
        repaired = [path for each in self.repairs for path in (each.adapter, each.choices)]
        return [*analysed, *filter(None, [self.answers, self.steering]), *self.choices, *self.traces, *repaired]


class Missing(BaseModel):
    model: str
    set: str
    scale: str
    source: str
    stage: str


class Summary(Spec):
    rule = "tables"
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
    def inputs(self) -> list[str]:
        return sorted({path for case in self.cases for path in case.paths})

    def recipe(self, results: Path, name: str, scale: str) -> Recipe:
        case = next(case for case in self.cases if (case.model, case.set, case.scale) == ("", name, scale))
        return joined([load_spec(results, key, {Pixels.rule: Pixels}).recipe for key in case.shards])


def versions_of(link: Path) -> list[Path]:
    """The files that a documented name could lead to."""
    return sorted(link.parent.glob(f"{link.stem}.{'?' * KEY_LENGTH}{link.suffix}"))


def leads_to(link: Path, target: Path) -> bool:
    return link.is_symlink() and link.readlink() == Path(target.name)


def make_link(link: Path, target: Path) -> None:
    """The two lie in one folder."""
    if not leads_to(link, target):
        with atomic(link) as partial:
            partial.symlink_to(target.name)


def point_at(link: Path, target: Path) -> None:
    """A user's rule goes by the target's date. So after a reverted edit, the older file must become the newest."""
    siblings = versions_of(link)
    if max(sibling.stat().st_mtime for sibling in siblings) > target.stat().st_mtime:
        target.touch()
    make_link(link, target)


def begin(summary: Summary, results: Path, outdated: list[Path]) -> None:
    """Removes what would pass for this study's results and is not, and then marks the folder as this study's."""
    for path in (*results.glob("work/current/*"), *outdated, *results.glob("figures/*/*.*"), *results.glob("latex/*")):
        path.unlink(missing_ok=True)
    for link in (link for pattern in LINKED for link in results.glob(pattern)):
        target = summary.links.get(link.relative_to(results).as_posix(), "")
        if link.is_symlink() and not leads_to(link, results / target):
            link.unlink()
    (results / summary.path).touch()
