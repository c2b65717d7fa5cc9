"""Feature substitution, and probes refitted on few features, for one embeddings file."""

from orientprobe.analysis.probe import fit_folds, primal_weights
from orientprobe.analysis.splits import random_fold
from orientprobe.analysis.substitution import refit_errors, substitution_curves
from orientprobe.config import Probe, main_taps
from orientprobe.files import write_json
from orientprobe.planning.job import Job
from orientprobe.planning.records import run_job
from orientprobe.store import Embeddings, read_row


def main(job: Job) -> None:
    (anchor, targets), seed, results = job.arguments["frames"], job.arguments["seed"], {}
    with Embeddings(job.inputs[0]) as embeddings:
        angle = embeddings.labels.angle
        fold = random_fold(angle, embeddings.labels.photo, Probe(**job.arguments["probe"]))
        for tap in main_taps(embeddings.features):
            features = embeddings.features[tap]
            weights = primal_weights(features, fit_folds(features, angle, [fold])[0])
            rows = {angle[row]: read_row(features, row) for row in targets}
            results[tap] = {
                "anchor": angle[anchor],
                "features": features.shape[1],
                "varying": (weights.scale > 0).sum(),
                "curves": substitution_curves(weights, read_row(features, anchor), rows, seed),
                "refits": list(refit_errors(features, angle, fold, weights, seed)),
            }
    write_json(job.output, results)


if __name__ == "__main__":
    run_job(main)
