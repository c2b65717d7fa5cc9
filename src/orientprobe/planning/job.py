"""One job, the files that each rule writes, and the list of jobs that a run works from."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from orientprobe.files import fingerprint, read_json, write_json

TABLES = [
    "probes",
    "predictions",
    "comparisons",
    "arcs",
    "normality",
    "substitution",
    "features_needed",
    "refit",
    "transfer",
    "transfer_predictions",
    "answers",
    "answer_counts",
    "answer_frames",
    "interpolation",
    "steering",
    "steering_pairs",
    "sets",
    "provenance",
]
WORK = Path("results/work")
OUTPUTS = {
    "download": "results/work/downloads/{checkpoint}.json",
    "stimuli": "results/embeddings/_pixels/{set}/{scale}.h5",
    "extract": "results/embeddings/{source}/{set}/{scale}.h5",
    "ask": "results/answers/{source}/{set}/{scale}.jsonl",
    "probe": "results/work/probes/{source}/{set}/{scale}.json",
    "resampling": "results/work/resampling/{source}/{set}/{scale}.json",
    "substitute": "results/work/substitution/{source}/{set}/{scale}.json",
    "transfer": "results/work/transfer/{source}/{set}/{scale}.json",
    "directions": "results/work/directions/{source}/{set}/{scale}.npz",
    "steer": "results/work/steering/{source}/{set}/{scale}.json",
    "tables": "results/tables/probes.tsv",
    "report": "results/report.html",
}
FIGURES = "results/figures"
TABLE_FILES = [f"results/tables/{name}.tsv" for name in TABLES]
MODEL_RULES = ("extract", "ask", "steer")
# Raise a rule's number when a change to the code would change what it writes. Nothing else reruns it.
VERSIONS = dict.fromkeys(OUTPUTS, 1)
RUN_VARIABLE = "ORIENTPROBE_RUN"


@dataclass
class Cost:
    seconds: float = 1
    threads: int = 1
    memory_mb: float = 1000
    disk: float = 0
    frames: int = 0
    gpu: bool = False
    known: bool = True


@dataclass
class Job:
    rule: str
    outputs: list[str]
    inputs: list[str]
    arguments: dict[str, Any]  # all that the rule's script gets
    fingerprint: str  # of all that the outputs depend on
    model: str = ""  # whose row of the plan it counts in
    cost: Cost = field(default_factory=Cost)

    @property
    def output(self) -> Path:
        return Path(self.outputs[0])


def freeze(jobs: dict[str, Job]) -> None:
    """Save the jobs for this run's scripts, so that editing the config meanwhile changes nothing."""
    content = {name: vars(job) | {"cost": asdict(job.cost)} for name, job in jobs.items()}
    path = WORK / "runs" / f"{fingerprint(content)}.json"
    if not path.exists():
        write_json(path, content)
    os.environ[RUN_VARIABLE] = str(path.absolute())


def frozen_jobs() -> dict[str, Job]:
    content = read_json(os.environ[RUN_VARIABLE])
    return {name: Job(**job | {"cost": Cost(**job["cost"])}) for name, job in content.items()}
