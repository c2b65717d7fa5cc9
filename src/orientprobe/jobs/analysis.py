"""A job that reads an embeddings file, and needs no model."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Self

from orientprobe.config.study import ProbeSettings
from orientprobe.core.specs import Spec
from orientprobe.jobs.place import Role, Stored
from orientprobe.jobs.plan import Plan
from orientprobe.jobs.source import Source
from orientprobe.storage.embeddings import Embeddings
from orientprobe.storage.results import Result


class Analysis(Spec):
    """Its fields are all the settings that `analyse` may use."""

    is_in_tables = True
    is_about_set: ClassVar[bool] = False  # whether its rows come once for each set, and not for each model on it
    features: Stored

    @classmethod
    def for_source(cls, source: Source, plan: Plan) -> Self | None:
        """The job for this source, if the study calls for one."""
        raise NotImplementedError

    def analyse(self, embeddings: Embeddings, results: Path) -> Result:
        raise NotImplementedError

    @classmethod
    def add_to(cls, plan: Plan) -> None:
        for source in plan.sources.values():
            if spec := cls.for_source(source, plan):
                plan.add(spec.with_unkeyed(cost=plan.machine.fitted(spec.cost)), source.place)

    def run(self, results: Path, output: Path) -> None:
        with self.features.open(results) as embeddings:
            self.analyse(embeddings, results).save(output)

    def anonymous(self, store_keys: Mapping[str, str]) -> Self:
        return self.but(features=self.features.anonymous(store_keys))

    @property
    def needs(self) -> list[str]:
        return [self.features.path]

    @property
    def path(self) -> str:
        return f"work/{self.rule}/{self.features.place.stem}.{self.features.key}.{self.key}.json"

    @property
    def owner(self) -> str:
        return self.features.place.model


def paper_split(settings: ProbeSettings) -> ProbeSettings:
    """Only the settings that the paper's split depends on, so that the others rerun nothing."""
    return ProbeSettings(seed=settings.seed, test_size=settings.test_size, cv=settings.cv)


def tap_for(role: Role, tap: str) -> str:
    """The pixels stand beside every tap."""
    return "pixels" if role == "pixels" else tap
