"""The report's sentences on the probes. Each claims only what its test shows (docs/method.md)."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from orientprobe.config.taps import main_pooling
from orientprobe.probing.bootstrap import FEWEST_UNITS
from orientprobe.report.leads import MARGIN, Lead
from orientprobe.report.parts import Finding
from orientprobe.report.rows import (
    Tables,
    inner_arcs,
    main_rows,
    main_tap_rows,
    set_label,
    set_size,
    sound_rows,
    swept_rows,
    tap_in_words,
    tap_label,
    where,
)
from orientprobe.report.wording import MOST_NAMED, degrees, listed
from orientprobe.stages.probe.measures import ANGLE, Measure, measures

CASE = ["model", "set", "scale", "tap"]
CONTROLS = {"pixels": "raw pixels", "untrained": "the same model untrained"}
RIVALS = CONTROLS | {"chance": "guessing", "shuffled": "shuffled labels"}
FEWEST_FOR_R_SQUARED = 100  # groups. With fewer, an R² near zero says little
UNEVEN = 0.05  # between an accuracy and the balanced one, from which both are given
CLEARLY_READ, HARDLY_READ = 0.3, 0.05  # as R²


def _main(tables: Tables, name: str, split: str) -> pd.DataFrame:
    return where(sound_rows(main_rows(tables[name]), tables["sets"]), split=split)


def cases_on(tables: Tables, split: str, measure: Measure = ANGLE) -> pd.DataFrame:
    """A row for each main probe, best first, with each control's score. `tables` are that target's."""
    probes = _main(tables, "probes", split)
    scores = probes.pivot(index=CASE, columns="source", values="score").reindex(columns=list(CONTROLS))
    cases = where(probes, source="trained").set_index(CASE).join(scores).reset_index()
    return cases.sort_values("score", ascending=not measure.is_accuracy)


def count_tests(tables: Tables) -> int:
    """Shuffled labels add none, since a lead over them is only ever claimed together with one over chance."""
    cited = {"photo": ["chance", *CONTROLS], "random": list(CONTROLS)}
    comparisons = {split: _main(tables, "comparisons", split) for split in cited}
    return sum(rows.ci_low[rows.control.isin(cited[split])].count() for split, rows in comparisons.items())


def _having(cases: pd.DataFrame, holds: Callable[[Lead], bool], *controls: str) -> pd.DataFrame:
    """The cases whose lead over each of these controls was tested, and is of this kind."""
    chosen = [all(control in leads and holds(leads[control]) for control in controls) for leads in cases.leads]
    return cases[np.array(chosen, bool)]


def _subject(case: pd.Series, cases: pd.DataFrame) -> str:
    several_sets = len(cases[["set", "scale"]].drop_duplicates()) > 1
    return tap_label(case.model, case.tap) + (f" on {set_label(case.set, case.scale)}" if several_sets else "")


def _scores(cases: pd.DataFrame, measure: Measure = ANGLE) -> str:
    show = measure.show
    if len(cases) <= MOST_NAMED:
        return listed([f"{show([case.score])} for {_subject(case, cases)}" for _, case in cases.iterrows()])
    if cases.model.nunique() <= MOST_NAMED:
        return listed([f"{show(rows.score)} for {model}" for model, rows in cases.groupby("model", sort=False)])
    return f"{show(cases.score)} over {cases.model.nunique()} models"


class _Claims:
    """What may be said of one target's main probes on one split."""

    def __init__(self, tables: Tables, measure: Measure, split: str, tests: int) -> None:
        self.tables, self.measure, self.show = tables, measure, measure.show
        cases, leads = cases_on(tables, split, measure), defaultdict[tuple, dict[str, Lead]](dict)
        for row in _main(tables, "comparisons", split).dropna(subset="ci_low").itertuples():
            leads[row.model, row.set, row.scale, row.tap][row.control] = Lead.in_error(row, tests)
        by_case = [leads[tuple(case)] for case in cases[CASE].to_numpy()]
        self.cases = cases.assign(leads=by_case, margin=MARGIN * measure.error_of(cases.chance))

    def scores(self) -> str:
        scores, chance = _scores(self.cases, self.measure), self.show(self.cases.chance)
        return f"a probe's {self.measure.in_full} is {scores}, where guessing gives {chance}."

    def which(self, some: pd.DataFrame) -> str:
        if len(some) == len(self.cases):
            return ""
        if len(some) > MOST_NAMED or (len(some) > 1 and len(self.cases) > MOST_NAMED):
            return f" for {len(some)} of the {len(self.cases)} probes"
        return f" for {listed([_subject(case, self.cases) for _, case in some.iterrows()])}"

    def cannot_tell(self, question: str, some: pd.DataFrame, control: str) -> str:
        """With the figures of the best of `some`."""
        case = some.iloc[0]
        lead, counted = case.leads[control], "photos" if case.split == "photo" else "frames"
        count = set_size(self.tables, case.set, counted)
        whose = f"For {_subject(case, self.cases)}, the" if len(some) > 1 else "The probe's"
        these = f"These {count:,} {counted}" if some.set.nunique() == 1 else f"These {counted}"
        return (
            f"{these} cannot tell {question}{self.which(some)}. {whose} lead over {RIVALS[control]} is "
            f"{lead.with_interval(self.measure.signed)}. {lead.would_tell(count, case.margin)} {counted} would tell."
        )

    def against(self, control: str, some: pd.DataFrame) -> Iterator[str]:
        tested, name, show = _having(some, lambda lead: True, control), CONTROLS[control], self.show
        ahead = _having(tested, lambda lead: lead.is_ahead, control)
        behind = _having(tested, lambda lead: lead.is_behind, control)
        for found, relation in ((ahead, "beats"), (behind, "loses to")):
            if len(found):
                yield f"The probe {relation} {name} ({show(found[control])}){self.which(found)}."
        rest = tested.drop([*ahead.index, *behind.index])
        gaps = pd.Series([leads[control].at_most for leads in rest.leads], rest.index, float)
        if len(close := rest[gaps < rest.margin]):
            gap = show([gaps[close.index].max()])
            yield f"The probe is within {gap} of {name} ({show(close[control])}){self.which(close)}."
        if len(unsure := rest.drop(close.index)):
            yield self.cannot_tell(f"whether the probe beats {name} ({show(unsure[control])})", unsure, control)

    def without_a_lead(self, rest: pd.DataFrame) -> Iterator[str]:
        """For probes that are not shown to beat both guessing and shuffled labels."""
        most = pd.Series([leads["chance"].mean + leads["chance"].reach for leads in rest.leads], rest.index, float)
        if len(small := rest[most < rest.margin]):
            best = most[small.index].max()
            relation = f"at most {self.show([best])} better than" if best > 0 else "worse than"
            yield f"The probe is {relation} guessing{self.which(small)}."
        if len(unsure := rest.drop(small.index)):
            control = "shuffled" if unsure.leads.iloc[0]["chance"].is_ahead else "chance"
            question = "there is a sense of upright" if self.measure.is_turn else "the features carry it"
            yield self.cannot_tell(f"whether {question}", unsure, control)


def on_photos(tables: Tables, tests: int, measure: Measure) -> Iterator[Finding]:
    claims, show = _Claims(tables, measure, "photo", tests), measure.show
    if (cases := claims.cases).empty:
        return
    sentences = [f"On photos that it never saw, {claims.scores()}"]
    if measure.is_accuracy and ((cases.score - cases.balanced_accuracy).abs() > UNEVEN).any():
        sentences.append(f"With rare classes weighed like common ones, it is {show(cases.balanced_accuracy)}.")
    if (tested := _having(cases, lambda lead: True, "chance")).empty:
        sentences.append(f"A verdict needs at least {FEWEST_UNITS['photo']} photos or groups of like size.")
    if len(passed := _having(tested, lambda lead: lead.is_ahead, "chance", "shuffled")):
        sentences.append(f"So the features carry {'orientation' if measure.is_turn else 'it'}{claims.which(passed)}.")
    if len(learned := _having(passed, lambda lead: lead.is_ahead, *CONTROLS)):
        sentences.append(
            f"Training gets the credit{claims.which(learned)}: raw pixels score {show(learned.pixels)}, and the "
            f"same model untrained {show(learned.untrained)}."
        )
    for control in CONTROLS:
        sentences += claims.against(control, passed.drop(learned.index))
    if len(twinless := passed[passed.untrained.isna()]):
        sentences.append(f"No untrained twin ran{claims.which(twinless)}, so what training adds was not tested.")
    text = " ".join([*sentences, *claims.without_a_lead(tested.drop(passed.index))])
    yield Finding(20, "photos" if measure.is_turn else "targets", text).about(cases)


def on_the_papers_split(tables: Tables, tests: int) -> Iterator[Finding]:
    if (claims := _Claims(tables, ANGLE, "random", tests)).cases.empty:
        return
    opening = f"On frames that lie between those it was trained on (a random split of the angles), {claims.scores()}"
    beats_guessing = ANGLE.beats_guessing(claims.cases)
    sentences = [text for control in CONTROLS for text in claims.against(control, claims.cases[beats_guessing])]
    if not beats_guessing.all():
        sentences.append(f"The probe does no better than guessing{claims.which(claims.cases[~beats_guessing])}.")
    controls = " ".join(sentences)
    limit = "This split can show only that neighbouring frames can be told apart."
    if cases_on(tables, "photo").empty:
        limit += " A sense of upright takes several photos to test."
    text = f"{opening} {controls or 'Too few frames are held out for a verdict.'} {limit}"
    yield Finding(21, "probes", text).about(claims.cases)


def on_arcs(tables: Tables) -> Iterator[Finding]:
    for split in inner_arcs(tables["probes"])[-1:]:
        if len(cases := cases_on(tables, split)):
            text = (
                f"With arcs of {split[3:]}° left out of training, the error on them is {_scores(cases)}, and "
                f"{degrees(cases.pixels)} for raw pixels. This shows only how smoothly features change with the angle."
            )
            yield Finding(42, "arcs", text).about(cases)


def on_direction(tables: Tables) -> Iterator[Finding]:
    """Where averaging tokens keeps how far a picture is turned, and loses which way."""
    rows = where(main_tap_rows(tables["probes"]), source="trained", split="photo", pooling="mean")
    lost = rows[(rows.r2_cos > CLEARLY_READ) & (rows.r2_sin < HARDLY_READ) & rows.ci_low.notna()]
    lost = lost[lost.set.isin(tables["sets"].set[tables["sets"].groups >= FEWEST_FOR_R_SQUARED])]
    for row in lost.head(MOST_NAMED).itertuples():
        text = (
            f"On {row.set}, {tap_label(row.model, row.tap)}'s averaged tokens tell how far a photo is from upright "
            f"(R² {row.r2_cos:.2f}) but hardly which way it turned (R² {row.r2_sin:z.2f})."
        )
        yield Finding(40, "photos", text, [row.model], [row.set])


def on_depth(tables: Tables, measure: Measure) -> Iterator[Finding]:
    swept = where(swept_rows(tables["probes"]), source="trained")
    for model, rows in list(swept.groupby("model"))[:MOST_NAMED]:
        split, name = ("photo", "held-out photos") if (rows.split == "photo").any() else ("random", "random angles")
        rows = where(rows, split=split)
        scores = where(rows, pooling=main_pooling(rows.pooling)).groupby("tap", sort=False).score.mean()
        best, mark = measure.error_of(scores).idxmin(), " (the highest)" if measure.is_accuracy else " (the lowest)"
        stops = dict.fromkeys([scores.index[0], best, scores.index[-1]])
        path = [
            f"{measure.show([scores[tap]])} at {tap_in_words(tap)}" + (mark if tap == best else "") for tap in stops
        ]
        what = f"the error on {name}" if measure.is_turn else f"the {measure.in_full}"
        yield Finding(41, "depth", f"On the way through {model}, {what} is {listed(path)}.").about(rows)


def findings(tables: Tables, tests: int) -> Iterator[Finding]:
    for measure in measures(tables):
        yield from on_photos(own := measure.rows(tables), tests, measure)
        yield from on_depth(own, measure)
    turn = ANGLE.rows(tables)
    yield from on_the_papers_split(turn, tests)
    yield from on_direction(turn)
    yield from on_arcs(turn)
