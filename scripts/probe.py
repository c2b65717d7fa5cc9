"""Fits the probes of every tap, pooling and split of one embeddings file."""

from orientprobe.analysis.scoring import score_splits
from orientprobe.config import Probe
from orientprobe.files import write_json
from orientprobe.planning.job import Job
from orientprobe.planning.records import run_job
from orientprobe.store import Embeddings


def main(job: Job) -> None:
    settings = Probe(**job.arguments["probe"])
    with Embeddings(job.inputs[0]) as embeddings:
        labels = embeddings.labels
        poolings = settings.pooling or (["flat", "mean"] if len(set(labels.photo)) > 1 else ["flat"])
        records = [
            {"tap": tap, "pooling": pooling, **record}
            for tap in embeddings.features
            for pooling in poolings
            for record in score_splits(
                embeddings.pooled(tap, pooling), labels, settings, job.arguments["seed"], job.arguments["period"]
            )
        ]
    write_json(job.output, records)


if __name__ == "__main__":
    run_job(main)
