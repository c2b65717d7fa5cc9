"""Can the model pick the answer that a probe reads? Stages that test other readers report with these parts too."""

from collections.abc import Iterator, Mapping
from itertools import islice

import pandas as pd

from orientprobe.config.study import Study
from orientprobe.config.taps import main_pooling, main_taps
from orientprobe.report.contents import Contents
from orientprobe.report.leads import Lead
from orientprobe.report.parts import Finding, MainTable, Section, StageReport, Wanted, each_model_on_a_set, overview
from orientprobe.report.rows import Tables, filled, in_order_of_depth, set_label, set_size, swept_rows, where
from orientprobe.report.wording import MOST_NAMED, NEITHER, scored, signed, with_intervals
from orientprobe.stages.choose import plots
from orientprobe.stages.choose.own_questions import OWN
from orientprobe.stages.choose.plots import READERS, Look

ACCURACY_MARGIN = 0.05  # of the choices. A smaller lead counts as none


def over_all_items(choices: pd.DataFrame) -> pd.DataFrame:
    return filled(choices[choices.category.isna()], target="")


def main_choices(choices: pd.DataFrame) -> pd.DataFrame:
    """Of one model on one set, without the sweep of taps and poolings, or the rows by category."""
    choices = over_all_items(choices)
    if (probes := where(choices, reader="probe")).empty:
        return choices
    tap = main_taps(set(probes.tap))[0]
    pooling = main_pooling(where(probes, tap=tap).pooling)
    return choices[~choices.reader.isin(["probe", "untrained"]) | (choices.tap == tap) & (choices.pooling == pooling)]


def on_one_question(choices: pd.DataFrame, question: str) -> pd.DataFrame:
    """With the probes of what it asks about."""
    target = where(choices, question=question).target.iloc[0]
    return choices[(choices.question == question) | (choices.question.isna() & (choices.target == target))]


def _probes_by_depth(choices: pd.DataFrame) -> pd.DataFrame:
    """After each model's answers and controls."""
    is_swept = choices.reader.isin(["probe", "untrained"])
    ordered = pd.concat([choices[~is_swept], in_order_of_depth(choices[is_swept])])
    return ordered.sort_values(["model", "set", "scale"], kind="stable")


def on_frames(table: pd.DataFrame, frames: str) -> pd.DataFrame:
    return with_intervals(where(table, frames=frames).drop(columns="frames"))


def score_tables(tables: Tables, frames: str) -> dict[str, pd.DataFrame]:
    """In two, since one would be too wide to read."""
    scores = _probes_by_depth(on_frames(tables["choices"], frames))
    of_answers = ["said", "said_none", "said_as_given", "orders_pooled", "every_order"]
    names = ["model", "set", "scale", "reader", "question", "category"]
    return {
        "Scores": scores.drop(columns=[*of_answers, "pairs"]),
        "Other ways to score the answers": scores.loc[scores.question.notna(), [*names, "accuracy", *of_answers]],
    }


def paired_tests(tables: Tables, frames: str) -> pd.DataFrame:
    keys, pairs = ["model", "set", "scale", "reader", "question", "target"], tables["choice_pairs"]
    readers = pd.concat([tables["choices"][:0], *(rows for _, rows in main_choices_by_case(tables, frames))])
    guessing = filled(readers[readers.accuracy <= readers.chance], question="")[keys].to_numpy()
    pairs = on_frames(pairs, frames).round(dict.fromkeys(("difference", "ci_low", "ci_high"), 6))
    sides = (pairs, pairs.assign(reader=pairs.other_reader, question=pairs.other_question))
    first, other = (
        pd.MultiIndex.from_frame(filled(side, question="", target="")[keys]).isin(list(map(tuple, guessing)))
        for side in sides
    )
    return pairs.assign(verdict=pairs.verdict.astype(object).mask(first & other & (pairs.score == "accuracy"), NEITHER))


def main_choices_by_case(tables: Tables, frames: str) -> Iterator[tuple[dict[str, str], pd.DataFrame]]:
    for (model, name, scale), rows in where(tables["choices"], frames=frames).groupby(["model", "set", "scale"]):
        yield {"model": model, "set": name, "scale": scale}, main_choices(rows)


def _said(frames: pd.DataFrame) -> pd.DataFrame:
    keys = ["model", "set", "scale", "question", "right_option", "text"]
    return where(frames, reader="answer").groupby(keys, dropna=False).size().reset_index(name="count")


def sections(tables: Tables, config: Study) -> Iterator[Section]:
    yield Section(
        10,
        "choices",
        "Choices",
        "Can the model pick the answer that a probe reads?",
        "Shares of right choices, with 95% intervals over photos. The model's choice is the option that it finds "
        "likeliest, and 'said' is the one in its greedy answer. Yes/no questions get an AUC, for which chance is 0.5. "
        "all_right is the share of pairs of items in which every one is right. "
        "said_none is the share of answers that name no option, and said_as_given is 'said' in the first order of the "
        "options alone. orders_pooled averages over the orders before choosing, and every_order needs each to be "
        "right. The verdicts of the paired tests are corrected for their number.",
        "choices yes_no choice_pairs choice_angles confusion choice_frames",
        {
            **score_tables(tables, "all"),
            "Yes or no": on_frames(tables["yes_no"], "all"),
            "Paired tests": paired_tests(tables, "all"),
            "What the model said, and how often": _said(tables["choice_frames"]),
        },
        "Multiple choice: list sets under a model's 'choose'.",
    )


def figures(contents: Contents) -> Iterator[Wanted]:
    for subject in each_model_on_a_set(contents):
        if (choices := subject.rows("choices", frames="all")).empty:
            continue
        about = "the answer and the probe"
        yield subject.figure("choices", "scores", about, plots.reader_scores, main_choices(choices), READERS)
        if len(by_category := choices[choices.category.notna() & choices.reader.isin(["answer", "no_image"])]):
            question = by_category.question.iloc[0]
            about, rows = f"asked '{question}', by category", where(by_category, question=question)
            yield subject.figure("choices", "categories", about, plots.by_category, rows)
        cells = subject.rows("confusion", frames="all")
        if len(shown := cells[cells.reader.isin(["answer", "probe"])]):
            yield subject.figure("choices", "confusion", "what is taken for what", plots.confusion, shown)
        probes = where(over_all_items(choices), reader="probe")
        if len(probes) and len(swept := swept_rows(where(probes, target=probes.target.iloc[0]))):
            yield subject.figure("choices", "depth", "the probe at each tap", plots.scores_by_depth, swept)


def overviews(contents: Contents, frames: str = "all", looks: Mapping[str, Look] = READERS) -> Iterator[Wanted]:
    """Each model's first question, by the readers in `looks`."""
    for place, rows in main_choices_by_case(contents.tables, frames):
        if len(answers := where(rows, reader="answer")):
            rows = on_one_question(rows[rows.reader.isin(list(looks))], question := answers.question.iloc[0])
            title = (
                f"{place['model']} on {set_label(place['set'], place['scale'])}, asked '{question}', with 95% intervals"
            )
            yield overview(title, plots.reader_scores, rows, looks, 2)


def main_rows_of(tables: Tables, frames: str, looks: Mapping[str, Look]) -> list[dict[str, str]]:
    return [
        place
        | {"target": row["target"] if rows.target.nunique() > 1 else ""}
        | {"question": row["question"], "reader": looks[row["reader"]].label, "frames": str(row["n"])}
        | {
            score: scored(row, score)
            for score in ("accuracy", "flip", "direction", "all_right")
            if pd.notna(row[score])
        }
        for place, rows in main_choices_by_case(tables, frames)
        for row in rows.to_dict("records")
    ]


def main_tables(tables: Tables) -> Iterator[MainTable]:
    yield MainTable(11, "choices", main_rows_of(tables, "all", READERS), "Shares of right choices, on the same frames")


def count_tests(tables: Tables) -> int:
    pairs = where(tables["choice_pairs"], frames="all", score="accuracy", reader="probe", other_reader="answer")
    return pairs.ci_high.count()


def compared(pairs: pd.DataFrame, name: str, photos: int, tests: int) -> str:
    """A sentence on the first of `pairs`, whose second reader is called `name`."""
    if pairs.empty or pd.isna((row := pairs.iloc[0]).ci_high):
        return f" There are too few photos to compare that with {name}."
    lead = Lead.of(row.difference, row.ci_high, row.units, tests)
    if lead.is_ahead or lead.is_behind:
        return f" That is {'above' if lead.is_ahead else 'below'} {name}."
    if lead.at_most < ACCURACY_MARGIN:
        return f" That is within {lead.at_most:.2f} of {name}."
    return (
        f" These photos cannot tell that from {name}: the difference is {lead.with_interval(signed)}. "
        f"{lead.would_tell(photos, ACCURACY_MARGIN)} photos in the set would tell."
    )


def findings(tables: Tables, tests: int) -> Iterator[Finding]:
    for place, choices in islice(main_choices_by_case(tables, "all"), MOST_NAMED):
        if (answers := where(choices, reader="answer")).empty:
            continue
        best = answers.loc[answers.accuracy.idxmax()]
        asked = f"its best question ({best.question})" if len(answers) > 1 else f"the question '{best.question}'"
        asked = "the rows' own questions" if best.question == OWN else asked
        choices = on_one_question(choices, best.question)
        text = (
            f"On {set_label(best.set, best.scale)}, {best.model} is right in {scored(best)} of its choices on {asked}, "
            f"where chance is {best.chance:.2f}."
        )
        if best.question == OWN:
            text += f" Without the image it is right in {scored(where(choices, reader='no_image').iloc[0])}."
        if pd.notna(best.all_right):
            chance = f"where chance is {best.all_right_chance:.2f}"
            text += f" It gets {scored(best, 'all_right')} of the pairs wholly right, {chance}."
        if len(probes := where(choices, reader="probe")):
            text += f" A probe on its {probes.tap.iloc[0]} scores {scored(probes.iloc[0])} on the same frames."
            pairs = where(tables["choice_pairs"], **place, frames="all", score="accuracy", reader="probe")
            text += compared(
                where(pairs, other_question=best.question), "the answer", set_size(tables, best.set), tests
            )
            for control, name in (("pixels", "raw pixels"), ("untrained", "the same model untrained")):
                text += "".join(
                    f" On {name}, the probe scores {scored(row)}."
                    for _, row in where(choices, reader=control).head(1).iterrows()
                )
        yield Finding(10, "choices", text).about(answers)


REPORT = StageReport(sections, figures, count_tests, findings, main_tables, overviews)
