"""What repairs the answer?"""

from collections.abc import Iterator, Mapping
from itertools import islice

import pandas as pd

from orientprobe.config.study import REPAIR_KINDS, Study
from orientprobe.report.contents import Contents
from orientprobe.report.parts import Finding, MainTable, Section, StageReport, Wanted, each_model_on_a_set
from orientprobe.report.rows import Tables, set_size, where
from orientprobe.report.style import COLOURS
from orientprobe.report.wording import MOST_NAMED, scored, with_intervals
from orientprobe.stages.choose import report as choices
from orientprobe.stages.choose.plots import READERS, Look, reader_scores
from orientprobe.stages.repair.spec import TEST


def _looks(with_controls: bool) -> dict[str, Look]:
    looks = dict(READERS)
    for kind in REPAIR_KINDS:
        looks[kind] = Look(f"{kind} repair", COLOURS[2])
        for shuffled in ("tokens", "labels") if with_controls else ():
            looks[f"{kind}_shuffled_{shuffled}"] = Look(f"{kind}, {shuffled} shuffled")
    return looks


def sections(tables: Tables, config: Study) -> Iterator[Section]:
    yield Section(
        11,
        "repairs",
        "Repairs",
        "What repairs the answer?",
        "Every reader is scored on the photos that no repair saw. A repair's row is the mean over its seeds, and its "
        "interval includes their spread. Harm is the divergence of the answers to unrelated questions, in nats a "
        "token, beside what showing another photo does, and the change in how often the model picks a photo's class.",
        "choices yes_no harm choice_pairs repair_seeds training harm_answers",
        {
            **choices.score_tables(tables, TEST),
            "Harm": with_intervals(tables["harm"]),
            "Paired tests": choices.paired_tests(tables, TEST),
        },
        "Repairs: list them under a model's 'repairs'.",
    )


def figures(contents: Contents) -> Iterator[Wanted]:
    for subject in each_model_on_a_set(contents):
        tested = subject.rows("choices", frames=TEST)
        tested = choices.over_all_items(tested[~tested.reader.isin(["no_image", "untrained"])])
        for question in tested.question.dropna().unique():
            rows = choices.on_one_question(tested, question)
            yield subject.figure(
                "repairs", question, f"asked '{question}'", reader_scores, rows, _looks(with_controls=True)
            )


def overviews(contents: Contents) -> Iterator[Wanted]:
    return choices.overviews(contents, TEST, _looks(with_controls=False))


def main_tables(tables: Tables) -> Iterator[MainTable]:
    rows = choices.main_rows_of(tables, TEST, _looks(with_controls=True))
    yield MainTable(10, "repairs", rows, "Shares of right choices, on photos that no repair saw")


def count_tests(tables: Tables) -> int:
    pairs = where(tables["choice_pairs"], frames=TEST, score="accuracy")
    return pairs.ci_high[pairs.other_reader.isin(["answer", "probe"])].count()


def findings(tables: Tables, tests: int) -> Iterator[Finding]:
    for row in tables["seen_by_adapter"].itertuples():
        text = (
            f"{row.model}'s adapter learned from the photos of {row.n:,} frames of {row.set}. No score that the "
            "adapter could change counts those."
        )
        yield Finding(0, "photos", text, [row.model], [row.set])
    for place, tested in islice(choices.main_choices_by_case(tables, TEST), MOST_NAMED):
        kinds = [kind for kind in reversed(REPAIR_KINDS) if len(where(tested, reader=kind))]
        for kind in kinds:  # each model's first repair comes before any other
            text = _sentence(where(tested, reader=kind), place, tables, tests)
            yield Finding(11 if kind == kinds[0] else 12, "repairs", text).about(tested)


def _sentence(rows: pd.DataFrame, place: Mapping[str, str], tables: Tables, tests: int) -> str:
    """`rows` are one repair's."""
    is_taught = rows.question.isin(where(tables["training"], **place).trained_on.iloc[0].split())
    row = (rows[is_taught] if is_taught.any() else rows).iloc[0]  # a yes/no question has no row here
    wording = "" if is_taught.any() else f" on '{row.question}', which it was not trained on,"
    text = f"After the {row.reader} repair, {row.model} scores {scored(row)}{wording} on held-out photos."
    pairs = where(tables["choice_pairs"], **place, frames=TEST, score="accuracy", reader=row.reader)
    for other, name in (("answer", "the unrepaired answer"), ("probe", "the probe")):
        pair = where(pairs, question=row.question, other_reader=other)
        text += choices.compared(pair, name, set_size(tables, row.set), tests)
    if pd.notna(row.direction):
        text += f" On direction it scores {scored(row, 'direction')}."
    if len(unseen := rows[~is_taught & (rows.question != row.question)]):
        scores = ", ".join(f"{each.accuracy:.2f} ({each.question})" for each in unseen.itertuples())
        text += f" On wording never trained on, it scores {scores}."
    for each in where(tables["harm"], **place, reader=row.reader, prompt="all").itertuples():
        if pd.notna(each.divergence):
            text += f" It moves the answers to unrelated questions by {each.divergence:.2g} nats a token"
            other = each.other_photo_divergence
            text += "." if pd.isna(other) else f", where showing another photo moves them by {other:.2g}."
        if pd.notna(each.class_accuracy):
            before = f"{each.base_class_accuracy:.2f} before"
            text += f" It picks a photo's class in {each.class_accuracy:.2f} of its choices, and did in {before}."
    return text


REPORT = StageReport(sections, figures, count_tests, findings, main_tables, overviews)
