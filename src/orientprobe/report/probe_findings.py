"""The report's sentences on the probes. Each claims only what its test shows (docs/method.md)."""

from collections.abc import Iterator, Sequence

import pandas as pd

from orientprobe.config import main_pooling
from orientprobe.probing.bootstrap import FEWEST_UNITS
from orientprobe.report.rows import (
    Tables,
    inner_arcs,
    main_rows,
    main_tap_rows,
    set_label,
    sound_rows,
    swept_rows,
    tap_label,
    where,
)

CASE = ["model", "set", "scale", "tap"]
CONTROLS = {"pixels": "raw pixels", "untrained": "the same model untrained"}
RELATIONS = {"better": "beats", "indistinguishable": "is not clearly different from", "worse": "loses to"}
CLEARLY_READ, HARDLY_READ = 0.3, 0.05  # as R²
MOST_NAMED = 4  # cases or models, before one sentence covers them all


def degrees(values: Sequence[float]) -> str:
    low, high = (f"{value:.{0 if value >= 10 else 1 if value >= 1 else 2}f}°" for value in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"


def listed(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"


def cases_on(tables: Tables, split: str) -> pd.DataFrame:
    """A row for each main probe, best first, with each control's error, and its verdict as `against_…`."""
    probes, comparisons = (
        where(sound_rows(main_rows(tables[name]), tables["sets"]), split=split) for name in ("probes", "comparisons")
    )
    errors = probes.pivot(index=CASE, columns="source", values="mae").reindex(columns=list(CONTROLS))
    verdicts = comparisons.pivot(index=CASE, columns="control", values="verdict")
    verdicts = verdicts.reindex(columns=["chance", "shuffled", *CONTROLS]).add_prefix("against_")
    return where(probes, source="trained").set_index(CASE).join(errors).join(verdicts).reset_index().sort_values("mae")


def _subject(case: pd.Series, cases: pd.DataFrame) -> str:
    several_sets = len(cases[["set", "scale"]].drop_duplicates()) > 1
    return tap_label(case.model, case.tap) + (f" on {set_label(case.set, case.scale)}" if several_sets else "")


def _errors(cases: pd.DataFrame) -> str:
    if len(cases) <= MOST_NAMED:
        return listed([f"{degrees([case.mae])} for {_subject(case, cases)}" for _, case in cases.iterrows()])
    if cases.model.nunique() <= MOST_NAMED:
        return listed([f"{degrees(rows.mae)} for {model}" for model, rows in cases.groupby("model", sort=False)])
    return f"{degrees(cases.mae)} over {cases.model.nunique()} models"


def _against_controls(cases: pd.DataFrame, just_named: bool = False) -> Iterator[str]:
    """`just_named` is for some of the probes, which the sentence before has named."""
    one, each, all_of = ("That probe", "Each of those", "those") if just_named else ("The probe", "Each probe", "the")
    for control, name in CONTROLS.items():
        tested = cases[cases[f"against_{control}"].isin(list(RELATIONS))]
        counts = tested[f"against_{control}"].value_counts()
        if len(counts) == 1:
            subject = one if len(cases) == 1 else each
            if len(tested) < len(cases):
                subject = (
                    "The one that was tested" if len(tested) == 1 else f"Each of the {len(tested)} that were tested"
                )
            yield f"{subject} {RELATIONS[counts.index[0]]} {name} ({degrees(tested[control])})."
        elif len(counts):
            words = {"better": "better", "indistinguishable": "not clearly different", "worse": "worse"}
            tally = listed([f"{words[verdict]} in {count}" for verdict, count in counts.items()])
            yield f"Against {name} ({degrees(tested[control])}), {all_of} {len(tested)} probes are {tally}."


def on_photos(cases: pd.DataFrame) -> str:
    opening = (
        f"On photos that it never saw, a probe's mean error is {_errors(cases)}, "
        f"where guessing gives {degrees(cases.chance)}."
    )
    if (tested := cases[cases.against_chance != "untested"]).empty:
        return f"{opening} A verdict needs at least {FEWEST_UNITS['photo']} photos or groups of like size."
    passed = tested[(tested.against_chance == "better") & (tested.against_shuffled == "better")]
    if passed.empty:
        return f"{opening} That is not clearly better than guessing, so there is no sign of a sense of upright."

    def which(some: pd.DataFrame) -> str:
        if len(some) == len(cases):
            return ""
        names = listed([_subject(case, cases) for _, case in some.iterrows()])
        return f" for {names}" if len(some) <= MOST_NAMED else f" for {len(some)} of the {len(cases)} probes"

    sentences = [opening, f"So the features carry orientation{which(passed)}."]
    learned = passed[(passed.against_pixels == "better") & (passed.against_untrained == "better")]
    twinless = passed[passed.against_untrained.isna()]
    if len(learned):
        sentences.append(
            f"Training gets the credit{which(learned)}: raw pixels score {degrees(learned.pixels)}, and the same "
            f"model untrained {degrees(learned.untrained)}."
        )
    if len(doubtful := passed.drop([*learned.index, *twinless.index])):
        sentences.append(
            f"Training is not shown to matter{which(doubtful)}: that takes a clear lead over both raw pixels "
            f"({degrees(doubtful.pixels)}) and the same model untrained ({degrees(doubtful.untrained)})."
        )
    if len(twinless):
        sentences.append(f"No untrained twin ran{which(twinless)}, so what training adds was not tested.")
        sentences += _against_controls(twinless, just_named=len(twinless) < len(cases))
    return " ".join(sentences)


def on_the_papers_split(cases: pd.DataFrame, has_photos: bool) -> str:
    opening = (
        f"On frames that lie between those it was trained on (the paper's split), a probe's mean error is "
        f"{_errors(cases)}, where guessing gives {degrees(cases.chance)}."
    )
    controls = " ".join(_against_controls(cases)) or "Too few frames are held out for a verdict."
    limit = "This shows only that neighbouring frames can be told apart."
    return f"{opening} {controls} {limit}" + ("" if has_photos else " A sense of upright takes several photos to test.")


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
