"""Scores what a model said (the paper's Tables 4 and 5), and how likely it found each candidate angle."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

import numpy as np

from orientprobe.answers.parse import Status, parse_angle
from orientprobe.core.angles import wrap
from orientprobe.jobs.case import PLACE, CaseResults, Row, StageTables
from orientprobe.probing.chance import chance_errors
from orientprobe.probing.proportions import probabilities
from orientprobe.stages.probe.result import Probed
from orientprobe.stages.probe.tables import probed_by_role
from orientprobe.storage.answers import StoredAnswer, read_answers

THRESHOLDS = (5, 20, 45)
COLUMNS = {
    "answers": f"{PLACE} n n_angle n_undetermined n_unclear n_no_answer n_cut_off mae chance "
    "within_5 within_20 within_45 accuracy_5 accuracy_20 accuracy_45 "
    "paper_mae paper_within_5 paper_within_20 paper_within_45 "
    "likelihood_mae likelihood_calibrated_mae likelihood_expected_error "
    "probe_split n_paired paired_mae probe_mae likelihood_paired_mae likelihood_probe_mae",
    "answer_counts": f"{PLACE} answer count",
    "answer_frames": f"{PLACE} photo angle status stated clockwise error likeliest likeliest_calibrated text",
}


def answer_rows(place: Mapping[str, str], answers: Sequence[StoredAnswer], probed: Probed) -> Iterator[Row]:
    def column(key: str) -> np.ndarray:
        return np.array([getattr(answer, key) for answer in answers])

    angle = column("angle")
    parsed = [parse_angle(answer.text, answer.cut_off) for answer in answers]
    stated, clockwise = np.array([(each.stated, each.clockwise) for each in parsed], dtype=float).T
    error, named = wrap(clockwise - angle), ~np.isnan(stated)
    statuses = Counter(each.status for each in parsed)
    summary = {f"n_{status}": statuses[status] for status in get_args(Status)}
    row: dict[str, Any] = {**place, "n": len(answers), **summary, "n_cut_off": column("cut_off").sum()}
    row |= {"chance": chance_errors(probed.labels)[column("row")].mean()}
    # The paper takes the number as said, whatever the direction, and does not wrap.
    for prefix, size in (("", np.abs(error[named])), ("paper_", np.abs(stated - angle)[named])):
        row[f"{prefix}mae"] = size.mean() if len(size) else np.nan
        row |= {f"{prefix}within_{limit}": np.sum(size <= limit) for limit in THRESHOLDS}
    row |= {f"accuracy_{limit}": row[f"within_{limit}"] / len(answers) for limit in THRESHOLDS}

    candidates, likelihoods = np.array(answers[0].candidates), column("log_likelihoods")
    likeliest = candidates[likelihoods.argmax(axis=1)]
    # Models favour 90 and 0 whatever they see. Taking out each candidate's mean leaves what the frame changes.
    calibrated = candidates[(likelihoods - likelihoods.mean(axis=0)).argmax(axis=1)]
    distances = np.abs(wrap(candidates - angle[:, None]))
    row["likelihood_mae"] = np.abs(wrap(likeliest - angle)).mean()
    row["likelihood_calibrated_mae"] = np.abs(wrap(calibrated - angle)).mean()
    row["likelihood_expected_error"] = (probabilities(likelihoods) * distances).sum(axis=1).mean()
    yield "answers", row | _beside_the_probe(probed, column("row"), np.abs(error), np.abs(wrap(likeliest - angle)))

    said = Counter(each.status if each.stated is None else f"{each.stated:g}" for each in parsed)
    for answer, count in said.most_common():
        yield "answer_counts", {**place, "answer": answer, "count": count}
    frames = {"photo": column("photo"), "angle": angle, "status": np.array([each.status for each in parsed])}
    frames |= {"stated": stated, "clockwise": clockwise, "error": error, "text": column("text")}
    yield "answer_frames", {**place, **frames, "likeliest": likeliest, "likeliest_calibrated": calibrated}


def _beside_the_probe(probed: Probed, rows: np.ndarray, stated: np.ndarray, likeliest: np.ndarray) -> dict[str, Any]:
    """The model's errors and the probe's, on the frames that both have one for."""
    splits = probed.main_splits()
    split = "photo" if "photo" in splits else "random"
    probe = np.full(len(probed.labels), np.nan)
    probe[splits[split].row] = probed.errors(splits[split])
    tested = ~np.isnan(probe[rows])
    paired = tested & ~np.isnan(stated)

    def mean(errors: np.ndarray, chosen: np.ndarray) -> float:
        return errors[chosen].mean() if chosen.any() else np.nan

    return {
        "probe_split": split,
        "n_paired": paired.sum(),
        "paired_mae": mean(stated, paired),
        "probe_mae": mean(probe[rows], paired if paired.any() else tested),
        "likelihood_paired_mae": mean(likeliest, tested),
        "likelihood_probe_mae": mean(probe[rows], tested),
    }


def rows(case: CaseResults) -> Iterator[Row]:
    for path in case.paths("ask") if case.paths("probe") else ():
        said = read_answers(case.results / path)
        yield from answer_rows(case.place, said, probed_by_role(case)["trained"])
        yield case.provenance("ask", said[0].made_by)
        yield case.prompt("ask", said[0].made_by, said[0].prompt)


TABLES = StageTables(COLUMNS, rows)
