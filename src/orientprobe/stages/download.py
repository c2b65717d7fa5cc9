"""Fetches one file of a checkpoint at its fixed revision, on the machine that has a network."""

from functools import cache
from pathlib import Path

from orientprobe.checkpoints import hub
from orientprobe.core.files import atomic
from orientprobe.core.keys import Unkeyed
from orientprobe.core.specs import Cost, Spec
from orientprobe.jobs.plan import Plan, Stage
from orientprobe.jobs.specs import ModelSpec

CONFIG = "config.json"  # which stands for all the small files


class Download(Spec):
    """Its output is a link into the hub's cache, and so is missing again once the file has left that."""

    rule = "download"
    is_stored = False
    folder: str
    file: str
    checkpoint: Unkeyed[str]
    model: Unkeyed[str]

    def run(self, results: Path, output: Path) -> None:
        folder = Path(self.folder)  # which is named after the revision
        if self.file == CONFIG:
            hub.fetch_small_files(self.checkpoint, folder.name)
        else:
            hub.fetch_file(self.checkpoint, folder.name, self.file)
        with atomic(output) as partial:
            partial.symlink_to(folder / self.file)

    @property
    def path(self) -> str:
        return f"work/downloads/{self.key}"

    @property
    def title(self) -> str:
        return f"{self.checkpoint} {self.file}"

    @property
    def owner(self) -> str:
        return self.model


def plan_downloads(plan: Plan) -> None:
    @cache
    def download(name: str, file: str) -> list[str]:
        """Nothing if the file was in the cache all along."""
        checkpoint = plan.survey.checkpoints[name]
        is_cached = (checkpoint.folder / file).exists()
        size = checkpoint.facts.files.get(file, 0) if checkpoint.facts and not is_cached else 0
        cost = Cost(download=size, known=bool(checkpoint.facts))
        spec = plan.add(
            Download(folder=str(checkpoint.folder), file=file, checkpoint=checkpoint.name, model=name, cost=cost)
        )
        return [spec.path] if not is_cached or (plan.survey.results / spec.path).exists() else []

    for spec in list(plan.specs.values()):
        if isinstance(spec, ModelSpec) and not (checkpoint := plan.survey.checkpoints[spec.owner]).local:
            is_twin, needs_language = spec.setup.untrained_seed is not None, spec.setup.prompt is not None
            weights = [] if is_twin else checkpoint.weights_read(needs_language, spec.setup.fine_tune)
            plan.needs[spec.key] += [path for file in (CONFIG, *weights) for path in download(spec.owner, file)]


STAGE = Stage(order=90, jobs=[Download], plan=plan_downloads)
