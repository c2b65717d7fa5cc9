"""Tests the probes of one set, the first input, on every input."""

from typing import Any

from orientprobe.analysis.splits import random_fold
from orientprobe.analysis.transfer import Transfer
from orientprobe.config import Probe, main_taps
from orientprobe.files import write_json
from orientprobe.planning.job import Job
from orientprobe.planning.records import run_job
from orientprobe.store import Embeddings


def main(job: Job) -> None:
    results: dict[str, dict[str, Any]] = {}
    with Embeddings(job.inputs[0]) as train:
        fold = random_fold(train.labels.angle, train.labels.photo, Probe(**job.arguments["probe"]))
        for tap in main_taps(train.features):
            transfer = Transfer(train.features[tap], train.labels, fold, job.arguments["period"])
            for name, path in zip(job.arguments["sets"], job.inputs, strict=True):
                with Embeddings(path) as test:
                    results.setdefault(tap, {})[name] = transfer.test(test.features[tap], test.labels)
    write_json(job.output, results)


if __name__ == "__main__":
    run_job(main)
