"""Works out the steps that steering takes, from probes that never saw the steered frames."""

import numpy as np

from orientprobe.analysis.probe import fit_folds
from orientprobe.analysis.splits import photo_folds, random_fold
from orientprobe.analysis.steering import steering_plan
from orientprobe.config import Probe
from orientprobe.files import atomic
from orientprobe.planning.job import Job
from orientprobe.planning.records import run_job
from orientprobe.store import Embeddings


def main(job: Job) -> None:
    settings = Probe(**job.arguments["probe"])
    with Embeddings(job.inputs[0]) as embeddings:
        labels, features = embeddings.labels, embeddings.features[job.arguments["tap"]]
        folds = photo_folds(labels.angle, labels.photo, settings) or [random_fold(labels.angle, labels.photo, settings)]
        probes = fit_folds(features, labels.angle, folds)
        plan = steering_plan(features, labels, probes, job.arguments["pairs"], job.arguments["seed"])
    with atomic(job.output) as partial, partial.open("wb") as file:
        np.savez(file, allow_pickle=False, **plan)


if __name__ == "__main__":
    run_job(main)
