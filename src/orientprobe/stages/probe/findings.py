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
    tap_label,
    where,
)
from orientprobe.report.wording import MOST_NAMED, degrees, listed, signed_degrees

CASE = ["model", "set", "scale", "tap"]
CONTROLS = {"pixels": "raw pixels", "untrained": "the same model untrained"}
RIVALS = CONTROLS | {"chance": "guessing", "shuffled": "shuffled labels"}
FEWEST_FOR_R_SQUARED = 100  # groups. With fewer, an R² near zero says little
CLEARLY_READ, HARDLY_READ = 0.3, 0.05  # as R²


def _main(tables: Tables, name: str, split: str) -> pd.DataFrame:
    return where(sound_rows(main_rows(tables[name]), tables["sets"]), split=split)


def cases_on(tables: Tables, split: str) -> pd.DataFrame:
    """A row for each main probe, best first, with each control's error."""
    probes = _main(tables, "probes", split)
    errors = probes.pivot(index=CASE, columns="source", values="mae").reindex(columns=list(CONTROLS))
    return where(probes, source="trained").set_index(CASE).join(errors).reset_index().sort_values("mae")


def count_tests(tables: Tables) -> int:
    """Shuffled labels add none, since a lead over them is only ever claimed together with one over chance."""
    cited = {"photo": ["chance", *CONTROLS], "random": list(CONTROLS)}
    comparisons = {split: _main(tables, "comparisons", split) for split in cited}
    return sum(rows.ci_low[rows.control.isin(cited[split])].count() for split, rows in comparisons.items())


def _with_leads(tables: Tables, split: str, tests: int) -> pd.DataFrame:
    """`cases_on`, with the probe's lead over each control that was tested, in a dict under `leads`."""
    cases, leads = cases_on(tables, split), defaultdict[tuple, dict[str, Lead]](dict)
    for row in _main(tables, "comparisons", split).dropna(subset="ci_low").itertuples():
        leads[row.model, row.set, row.scale, row.tap][row.control] = Lead.in_error(row, tests)
    return cases.assign(leads=[leads[tuple(case)] for case in cases[CASE].to_numpy()])


def _having(cases: pd.DataFrame, holds: Callable[[Lead], bool], *controls: str) -> pd.DataFrame:
    """The cases whose lead over each of these controls was tested, and is of this kind."""
    chosen = [all(control in leads and holds(leads[control]) for control in controls) for leads in cases.leads]
    return cases[np.array(chosen, bool)]


def _subject(case: pd.Series, cases: pd.DataFrame) -> str:
    several_sets = len(cases[["set", "scale"]].drop_duplicates()) > 1
    return tap_label(case.model, case.tap) + (f" on {set_label(case.set, case.scale)}" if several_sets else "")


def _errors(cases: pd.DataFrame) -> str:
    if len(cases) <= MOST_NAMED:
        return listed([f"{degrees([case.mae])} for {_subject(case, cases)}" for _, case in cases.iterrows()])
    if cases.model.nunique() <= MOST_NAMED:
        return listed([f"{degrees(rows.mae)} for {model}" for model, rows in cases.groupby("model", sort=False)])
    return f"{degrees(cases.mae)} over {cases.model.nunique()} models"


def _which(some: pd.DataFrame, cases: pd.DataFrame) -> str:
    if len(some) == len(cases):
        return ""
    if len(some) > MOST_NAMED or (len(some) > 1 and len(cases) > MOST_NAMED):
        return f" for {len(some)} of the {len(cases)} probes"
    return f" for {listed([_subject(case, cases) for _, case in some.iterrows()])}"


def _cannot_tell(question: str, some: pd.DataFrame, cases: pd.DataFrame, control: str, tables: Tables) -> str:
    """With the figures of the best of `some`."""
    case = some.iloc[0]
    lead, counted = case.leads[control], "photos" if case.split == "photo" else "frames"
    count = set_size(tables, case.set, counted)
    whose = f"For {_subject(case, cases)}, the" if len(some) > 1 else "The probe's"
    these = f"These {count:,} {counted}" if some.set.nunique() == 1 else f"These {counted}"
    return (
        f"{these} cannot tell {question}{_which(some, cases)}. {whose} lead over {RIVALS[control]} is "
        f"{lead.with_interval(signed_degrees)}. {lead.would_tell(count, MARGIN * case.chance)} {counted} would tell."
    )


def _against(control: str, some: pd.DataFrame, cases: pd.DataFrame, tables: Tables) -> Iterator[str]:
    tested, name = _having(some, lambda lead: True, control), CONTROLS[control]
    ahead = _having(tested, lambda lead: lead.is_ahead, control)
    behind = _having(tested, lambda lead: lead.is_behind, control)
    for found, relation in ((ahead, "beats"), (behind, "loses to")):
        if len(found):
            yield f"The probe {relation} {name} ({degrees(found[control])}){_which(found, cases)}."
    rest = tested.drop([*ahead.index, *behind.index])
    gaps = pd.Series([leads[control].at_most for leads in rest.leads], rest.index, float)
    if len(close := rest[gaps < MARGIN * rest.chance]):
        gap = degrees([gaps[close.index].max()])
        yield f"The probe is within {gap} of {name} ({degrees(close[control])}){_which(close, cases)}."
    if len(unsure := rest.drop(close.index)):
        yield _cannot_tell(
            f"whether the probe beats {name} ({degrees(unsure[control])})", unsure, cases, control, tables
        )


def _without_a_lead(rest: pd.DataFrame, cases: pd.DataFrame, tables: Tables) -> Iterator[str]:
    """For probes that are not shown to beat both guessing and shuffled labels."""
    most = pd.Series([leads["chance"].mean + leads["chance"].reach for leads in rest.leads], rest.index, float)
    if len(small := rest[most < MARGIN * rest.chance]):
        best = most[small.index].max()
        relation = f"at most {degrees([best])} better than" if best > 0 else "worse than"
        yield f"The probe is {relation} guessing{_which(small, cases)}."
    if len(unsure := rest.drop(small.index)):
        control = "shuffled" if unsure.leads.iloc[0]["chance"].is_ahead else "chance"
        yield _cannot_tell("whether there is a sense of upright", unsure, cases, control, tables)


def on_photos(tables: Tables, tests: int) -> Iterator[str]:
    if (cases := _with_leads(tables, "photo", tests)).empty:
        return
    sentences = [
        f"On photos that it never saw, a probe's mean error is {_errors(cases)}, "
        f"where guessing gives {degrees(cases.chance)}."
    ]
    if (tested := _having(cases, lambda lead: True, "chance")).empty:
        sentences.append(f"A verdict needs at least {FEWEST_UNITS['photo']} photos or groups of like size.")
    if len(passed := _having(tested, lambda lead: lead.is_ahead, "chance", "shuffled")):
        sentences.append(f"So the features carry orientation{_which(passed, cases)}.")
    if len(learned := _having(passed, lambda lead: lead.is_ahead, *CONTROLS)):
        sentences.append(
            f"Training gets the credit{_which(learned, cases)}: raw pixels score {degrees(learned.pixels)}, and the "
            f"same model untrained {degrees(learned.untrained)}."
        )
    for control in CONTROLS:
        sentences += _against(control, passed.drop(learned.index), cases, tables)
    if len(twinless := passed[passed.untrained.isna()]):
        sentences.append(f"No untrained twin ran{_which(twinless, cases)}, so what training adds was not tested.")
    yield " ".join([*sentences, *_without_a_lead(tested.drop(passed.index), cases, tables)])


def on_the_papers_split(tables: Tables, tests: int) -> Iterator[str]:
    if (cases := _with_leads(tables, "random", tests)).empty:
        return
    opening = (
        f"On frames that lie between those it was trained on (the paper's split), a probe's mean error is "
        f"{_errors(cases)}, where guessing gives {degrees(cases.chance)}."
    )
    controls = " ".join(text for control in CONTROLS for text in _against(control, cases, cases, tables))
    limit = "This split can show only that neighbouring frames can be told apart."
    if cases_on(tables, "photo").empty:
        limit += " A sense of upright takes several photos to test."
    yield f"{opening} {controls or 'Too few frames are held out for a verdict.'} {limit}"


def on_arcs(tables: Tables) -> Iterator[str]:
    for split in inner_arcs(tables["probes"])[-1:]:
        if len(cases := cases_on(tables, split)):
            yield (
                f"With arcs of {split[3:]}° left out of training, the error on them is {_errors(cases)}, and "
                f"{degrees(cases.pixels)} for raw pixels. This shows only how smoothly features change with the angle."
            )


def on_direction(tables: Tables) -> Iterator[str]:
    """Where averaging tokens keeps how far a picture is turned, and loses which way."""
    rows = where(main_tap_rows(tables["probes"]), source="trained", split="photo", pooling="mean")
    lost = rows[(rows.r2_cos > CLEARLY_READ) & (rows.r2_sin < HARDLY_READ) & rows.ci_low.notna()]
    lost = lost[lost.set.isin(tables["sets"].set[tables["sets"].groups >= FEWEST_FOR_R_SQUARED])]
    for row in lost.head(MOST_NAMED).itertuples():
        yield (
            f"On {row.set}, {tap_label(row.model, row.tap)}'s averaged tokens tell how far a photo is from upright "
            f"(R² {row.r2_cos:.2f}) but hardly which way it turned (R² {row.r2_sin:z.2f})."
        )


def on_depth(tables: Tables) -> Iterator[str]:
    swept = where(swept_rows(tables["probes"]), source="trained")
    for model, rows in list(swept.groupby("model"))[:MOST_NAMED]:
        split, name = ("photo", "held-out photos") if (rows.split == "photo").any() else ("random", "the paper's split")
        rows = where(rows, split=split)
        errors = where(rows, pooling=main_pooling(rows.pooling)).groupby("tap", sort=False).mae.mean()
        stops = dict.fromkeys([errors.index[0], errors.idxmin(), errors.index[-1]])
        path = [
            f"{degrees([errors[tap]])} at {tap}" + (" (the lowest)" if tap == errors.idxmin() else "") for tap in stops
        ]
        yield f"From {model}'s first tap to its last, the error on {name} is {listed(path)}."


def findings(tables: Tables, tests: int) -> Iterator[Finding]:
    yield from (Finding(20, "photos", text) for text in on_photos(tables, tests))
    yield from (Finding(21, "probes", text) for text in on_the_papers_split(tables, tests))
    yield from (Finding(40, "photos", text) for text in on_direction(tables))
    yield from (Finding(41, "depth", text) for text in on_depth(tables))
    yield from (Finding(42, "arcs", text) for text in on_arcs(tables))
