"""The report's sentences on choices, traces and repairs. Each verdict comes from `choice_pairs` or `trace`."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from orientprobe.report.rows import Tables, main_choices, set_label, where

MOST_CASES = 4
REPAIRS = ("layout", "projector", "llm")
RELATIONS = {
    "better": "above",
    "worse": "below",
    "indistinguishable": "not clearly different from",
}


def share(row: Any, score: str = "accuracy") -> str:
    low, high = row[f"{score}_low"], row[f"{score}_high"]
    return f"{row[score]:z.2f}" + ("" if pd.isna(low) else f" ({low:z.2f} to {high:z.2f})")


def _relation(pairs: pd.DataFrame, **values: str) -> str | None:
    found = where(pairs, **values)
    return RELATIONS.get(found.verdict.iloc[0]) if len(found) else None


def choice_findings(tables: Tables) -> Iterator[tuple[str, str]]:
    """Each model's answer and its first repair come before the other repairs."""
    later = []
    for (model, name, scale), choices in list(tables["choices"].groupby(["model", "set", "scale"]))[:MOST_CASES]:
        place, choices = {"model": model, "set": name, "scale": scale}, main_choices(choices)
        pairs = where(tables["choice_pairs"], **place)
        subject = f"On {set_label(name, scale)}, {model}"
        if len(where(choices, frames="all", reader="answer")):
            yield "choices", _answer(subject, where(choices, frames="all"), where(pairs, frames="all"))
        if len(tested := where(choices, frames="repair_test")):
            taught = where(tables["training"], **place).trained_on.iloc[0].split()
            repairs = list(_repairs(tested, where(pairs, frames="repair_test"), taught, where(tables["harm"], **place)))
            yield from repairs[:1]
            later += repairs[1:]
    yield from later
    for _, row in where(tables["trace"], test="shuffle", contrast="all").head(MOST_CASES).iterrows():
        yield "trace", _shuffle(row)


def _answer(subject: str, choices: pd.DataFrame, pairs: pd.DataFrame) -> str:
    answers = where(choices, reader="answer")
    best = answers.loc[answers.accuracy.idxmax()]
    asked = f"its best question ({best.question})" if len(answers) > 1 else f"the question '{best.question}'"
    text = f"{subject} is right in {share(best)} of its choices on {asked}, where chance is {best.chance:.2f}."
    if len(probes := where(choices, reader="probe")):
        probe = probes.iloc[0]
        relation = _relation(pairs, score="accuracy", reader="probe", other_question=best.question)
        text += f" A probe on its {probe.tap} scores {share(probe)} on the same frames"
        text += f", which is {relation} the answer." if relation else ". There are too few photos to compare them."
    return text


def _repairs(
    choices: pd.DataFrame, pairs: pd.DataFrame, taught: list[str], harm: pd.DataFrame
) -> Iterator[tuple[str, str]]:
    for kind in REPAIRS:
        rows = where(choices, reader=kind)
        if (trained := rows[rows.question.isin(taught)]).empty:
            continue
        row = trained.iloc[0]
        text = f"After the {kind} repair, {row.model} scores {share(row)} on held-out photos"
        own = where(pairs, reader=kind, question=row.question, score="accuracy")
        relations = [
            f"{relation} {name}"
            for other, name in (("answer", "the unrepaired answer"), ("probe", "the probe"))
            if (relation := _relation(own, other_reader=other))
        ]
        text += f": {' and '.join(relations)}." if relations else "."
        if pd.notna(row.direction):
            text += f" On direction it scores {share(row, 'direction')}."
        if len(unseen := rows[~rows.question.isin(taught)]):
            scores = ", ".join(f"{each.accuracy:.2f} ({each.question})" for each in unseen.itertuples())
            text += f" On wording never trained on, it scores {scores}."
        for each in where(harm, reader=kind, prompt="all").itertuples():
            text += f" It changes {each.changed:.0%} of the answers to unrelated questions."
            if pd.notna(each.other_photo_changed):
                text += f" Showing another photo changes {each.other_photo_changed:.0%}."
        yield "repairs", text


def _shuffle(row: Any) -> str:
    opening = f"Asked '{row.question}', {row.model}"
    if pd.isna(row.evidence_low):
        return f"{opening} was traced on too few photos for a verdict."
    if row.evidence_low <= 0:
        return f"{opening} is not shown to favour the right angle over its opposite, so there is nothing to trace."
    return (
        f"{opening} favours the right angle over its opposite by {share(row, 'evidence')} in log-odds. "
        f"Shuffling the image tokens changes that by {share(row, 'effect')}."
    )
