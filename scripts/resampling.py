"""Probes frames that were turned and turned back."""

from orientprobe.analysis.periodic import periodic_errors
from orientprobe.config import Probe, main_taps
from orientprobe.files import write_json
from orientprobe.planning.job import Job
from orientprobe.planning.records import run_job
from orientprobe.store import Embeddings

# A quarter turn moves pixels without resampling them, so θ and θ + 90° leave the same traces.
# A probe for θ itself can fail for that reason alone, while one for θ modulo 90° succeeds.
PERIODS = (360, 90)


def main(job: Job) -> None:
    settings = Probe(**job.arguments["probe"])
    with Embeddings(job.inputs[0]) as embeddings:
        records = [
            {"tap": tap, **record}
            for tap in main_taps(embeddings.features)
            for period in PERIODS
            if (record := periodic_errors(embeddings.features[tap], embeddings.labels, period, settings))
        ]
    write_json(job.output, records)


if __name__ == "__main__":
    run_job(main)
