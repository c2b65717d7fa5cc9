"""The report's sentences on choices, traces and repairs. Each verdict comes from `choice_pairs` or `trace`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pandas as pd

from orientprobe.report.leads import Lead, signed
from orientprobe.report.rows import Tables, main_choices, set_label, set_size, where

Compared = Callable[[pd.DataFrame, str], str]
MOST_CASES = 4
REPAIRS = ("layout", "projector", "llm")
MARGIN, LOG_ODDS_MARGIN = 0.05, 0.1  # smaller leads, in the share of right choices and in log-odds, count as none


def share(row: Any, score: str = "accuracy") -> str:
    low, high = row[f"{score}_low"], row[f"{score}_high"]
    return f"{row[score]:z.2f}" + ("" if pd.isna(low) else f" ({low:z.2f} to {high:z.2f})")


def count_choice_tests(tables: Tables) -> int:
    pairs = where(tables["choice_pairs"], score="accuracy")
    cited = pairs[pairs.reader.isin(["probe", *REPAIRS]) & pairs.other_reader.isin(["answer", "probe"])]
    return cited.ci_high.count() + where(tables["trace"], test="shuffle", contrast="all").evidence_high.count()


def _compared(pairs: pd.DataFrame, name: str, photos: int, tests: int) -> str:
    """A sentence on the first of `pairs`, whose second reader is called `name`."""
    if pairs.empty or pd.isna((row := pairs.iloc[0]).ci_high):
        return f" There are too few photos to compare that with {name}."
    lead = Lead.of(row.difference, row.ci_high, row.units, tests)
    if lead.is_ahead or lead.is_behind:
        return f" That is {'above' if lead.is_ahead else 'below'} {name}."
    if lead.at_most < MARGIN:
        return f" That is within {lead.at_most:.2f} of {name}."
    return (
        f" These photos cannot tell that from {name}: the difference is {lead.with_interval(signed)}. "
        f"{lead.would_tell(photos, MARGIN)} photos in the set would tell."
    )


def choice_findings(tables: Tables, tests: int) -> Iterator[tuple[str, str]]:
    """Each model's answer and its first repair come before the other repairs."""
    later = []
    for (model, name, scale), choices in list(tables["choices"].groupby(["model", "set", "scale"]))[:MOST_CASES]:
        place, choices = {"model": model, "set": name, "scale": scale}, main_choices(choices)
        pairs = where(tables["choice_pairs"], **place)
        compared = partial(_compared, photos=set_size(tables, name), tests=tests)
        subject = f"On {set_label(name, scale)}, {model}"
        if len(where(choices, frames="all", reader="answer")):
            yield "choices", _answer(subject, where(choices, frames="all"), where(pairs, frames="all"), compared)
        if len(tested := where(choices, frames="repair_test")):
            taught = where(tables["training"], **place).trained_on.iloc[0].split()
            harm = where(tables["harm"], **place)
            repairs = list(_repairs(tested, where(pairs, frames="repair_test"), taught, harm, compared))
            yield from repairs[:1]
            later += repairs[1:]
    yield from later
    for _, row in where(tables["trace"], test="shuffle", contrast="all").head(MOST_CASES).iterrows():
        yield "trace", _shuffle(row, tests)


def _answer(subject: str, choices: pd.DataFrame, pairs: pd.DataFrame, compared: Compared) -> str:
    answers = where(choices, reader="answer")
    best = answers.loc[answers.accuracy.idxmax()]
    asked = f"its best question ({best.question})" if len(answers) > 1 else f"the question '{best.question}'"
    text = f"{subject} is right in {share(best)} of its choices on {asked}, where chance is {best.chance:.2f}."
    if len(probes := where(choices, reader="probe")):
        probe = probes.iloc[0]
        text += f" A probe on its {probe.tap} scores {share(probe)} on the same frames."
        text += compared(where(pairs, score="accuracy", reader="probe", other_question=best.question), "the answer")
    return text


def _repairs(
    choices: pd.DataFrame, pairs: pd.DataFrame, taught: list[str], harm: pd.DataFrame, compared: Compared
) -> Iterator[tuple[str, str]]:
    for kind in REPAIRS:
        rows = where(choices, reader=kind)
        if (trained := rows[rows.question.isin(taught)]).empty:
            continue
        row = trained.iloc[0]
        text = f"After the {kind} repair, {row.model} scores {share(row)} on held-out photos."
        own = where(pairs, reader=kind, question=row.question, score="accuracy")
        text += compared(where(own, other_reader="answer"), "the unrepaired answer")
        text += compared(where(own, other_reader="probe"), "the probe")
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


def _shuffle(row: Any, tests: int) -> str:
    opening = f"Asked '{row.question}', {row.model}"
    if pd.isna(row.evidence_low):
        return f"{opening} was traced on too few photos for a verdict."
    lead = Lead.of(row.evidence, row.evidence_high, row.units, tests)
    if not lead.is_ahead:
        text = f"{opening} gives the right angle log-odds of {lead.with_interval(signed)} over its opposite."
        if lead.is_behind or lead.at_most < LOG_ODDS_MARGIN:
            return f"{text} So there is nothing to trace."
        needed = lead.would_tell(lead.units, LOG_ODDS_MARGIN)
        return f"{text} These photos cannot tell whether it favours the right one. {needed} traced photos would."
    return (
        f"{opening} favours the right angle over its opposite by {share(row, 'evidence')} in log-odds. "
        f"Shuffling the image tokens changes that by {share(row, 'effect')}."
    )
