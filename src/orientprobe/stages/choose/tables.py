"""The tables that set a model's choices beside the probe's on the same frames."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from orientprobe.answers.choices import Choice
from orientprobe.jobs.case import PLACE, CaseResults, Row, StageTables
from orientprobe.probing.proportions import (
    probabilities,
)
from orientprobe.stages.choose.comparison import SCORES, Comparison, Pair
from orientprobe.stages.choose.readers import (
    Reader,
    answer_readers,
    option_said,
    probe_readers,
    questions_by_frame,
    right_options,
)
from orientprobe.stages.choose.result import Chosen, Classified, Reply

SCORE_COLUMNS = " ".join(f"{name} {name}_low {name}_high" for name in (*SCORES, "said"))
_READER = f"{PLACE} frames reader question"
COLUMNS = {
    "choices": f"{_READER} tap pooling seeds n {SCORE_COLUMNS} said_none orders_pooled every_order chance "
    "target category said_as_given pairs all_right all_right_low all_right_high all_right_chance",
    "choice_angles": f"{_READER} angle option n accuracy accuracy_low accuracy_high said said_low said_high "
    "target true_class",
    "confusion": f"{_READER} angle chosen share said_share target true_class chosen_class",
    "yes_no": f"{_READER} against n auc auc_low auc_high balanced_accuracy yes_rate said_yes_rate said_none",
    "choice_pairs": f"{PLACE} frames between score reader question other_reader other_question difference ci_low "
    "ci_high p p_holm verdict units target",
    "choice_frames": f"{PLACE} reader seed question order photo angle right_option likeliest_option "
    "probability_right said_option text item category",
}


def frame_rows(where: Mapping[str, Any], chosen: Chosen, labels: Classified) -> Iterator[Row]:
    """Every answer, as it was said."""
    rows = [frame.row for frame in chosen.frames]
    frames = {"photo": labels.photo_names[labels.photo[rows]]} | (
        {"angle": labels.angle[rows]} if labels.has_turn else {}
    )
    frames |= {"item": labels.items.name[rows], "category": labels.items.category[rows]} if labels.items else {}
    for name, questions in questions_by_frame(chosen).items():
        right = right_options(questions[0], labels, rows)
        for order in range(max(len(question.orders) for question in questions)):
            having = [place for place, question in enumerate(questions) if order < len(question.orders)]
            found = [
                _reply_cells(questions[at], order, chosen.frames[at].replies[name][order], right[at]) for at in having
            ]
            columns = {column: np.array([each[column] for each in found], object) for column in found[0]}
            described = {column: values[having] for column, values in frames.items()}
            yield "choice_frames", {**where, "question": name, "order": order, **described, **columns}


def _reply_cells(question: Choice, order: int, reply: Reply, right: int) -> dict[str, Any]:
    options, shares = [*question.options, ""], probabilities(reply.log_likelihoods)
    return {
        "right_option": options[right],
        "likeliest_option": options[shares.argmax()],
        "probability_right": shares[right],
        "said_option": options[option_said(question, order, reply)],
        "text": reply.text.strip(),
    }


def readers_of(case: CaseResults) -> tuple[list[Reader], Classified]:
    """The model's answers and the probes, with the frames' labels."""
    classified = case.by_role("classify", Classified)
    labels, readers = classified["trained"], list[Reader]()
    for path in case.paths("choose"):
        readers += answer_readers(case.load(path, Chosen), labels)
    return [*readers, *probe_readers(classified)], labels


def _families(comparison: Comparison) -> dict[str, list[Pair]]:
    answers = [reader for reader in comparison.readers if reader.name == "answer"]
    choices = combinations((reader for reader in answers if not reader.yes_or_no), 2)
    yes_no = combinations((reader for reader in answers if reader.yes_or_no), 2)
    return {
        "questions": [(first, second) for first, second in choices if first.target == second.target],
        "yes_no": [(first, second) for first, second in yes_no if np.array_equal(first.right, second.right)],
        "controls": comparison.pairs("answer", "no_image") + comparison.pairs("probe", "answer", "pixels", "untrained"),
    }


def _prompt_rows(case: CaseResults, chosen: Chosen, labels: Classified) -> Iterator[Row]:
    """A row's own question is given in the table's own order alone."""
    for name, question in chosen.questions.items():
        for number, order in enumerate(question.orders):
            yield case.prompt("choose", chosen.made_by, order.prompt, question=name, order=number)
    for frame, own in zip(chosen.frames, chosen.own, strict=False):
        item = labels.items.name[frame.row] if labels.items else None
        yield case.prompt("choose", chosen.made_by, own.orders[0].prompt, question=own.name, item=item, order=0)


def rows(case: CaseResults) -> Iterator[Row]:
    if not case.paths("classify"):
        return
    readers, labels = readers_of(case)
    for chosen in (case.load(path, Chosen) for path in case.paths("choose")):
        yield from frame_rows({**case.place, "reader": "answer"}, chosen, labels)
        yield case.provenance("choose", chosen.made_by)
        yield from _prompt_rows(case, chosen, labels)
    if readers:
        comparison = Comparison(case.place, "all", readers, labels)
        yield from comparison.rows(_families(comparison))


TABLES = StageTables(COLUMNS, rows)
