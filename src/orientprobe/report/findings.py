"""The report's opening sentences. Each claims only what its test shows (docs/method.md)."""

from collections.abc import Iterator

import pandas as pd

from orientprobe.config import main_pooling
from orientprobe.probing.bootstrap import FEWEST_UNITS
from orientprobe.report.choice_findings import choice_findings
from orientprobe.report.style import Tables, inner_arcs, main_rows, main_tap_rows, sound_rows, swept_rows, tap_label

CONTROLS = {
    "pixels": "raw pixels",
    "untrained": "the untrained twin",
    "nearest": "the nearest training frame",
    "shuffled": "shuffled labels",
}
CLEARLY_READ, HARDLY_READ = 0.3, 0.05  # as R²
MOST_NAMED = 6  # models, before one sentence covers them all


def _span(values: pd.Series, digits: int = 1) -> str:
    low, high = (f"{value:.{digits + (0 < value < 1)}f}" for value in (values.min(), values.max()))
    return f"{low}°" if low == high else f"{low}–{high}°"


def _by_model(rows: pd.DataFrame, column: str = "mae") -> str:
    if rows.model.nunique() > MOST_NAMED:
        return f"{_span(rows[column])} over {rows.model.nunique()} models"
    return ", ".join(f"{_span(found[column])} for {model}" for model, found in rows.groupby("model"))


def _verdicts(comparisons: pd.DataFrame) -> str:
    clauses = []
    for control, name in CONTROLS.items():
        counts = comparisons.verdict[
            (comparisons.control == control) & (comparisons.verdict != "untested")
        ].value_counts()
        if len(counts):
            (verdict, count), *others = counts.items()
            rest = "".join(f", {other} in {number}" for other, number in others)
            cases = f" (in {count} of {counts.sum()} cases{rest})" if others else ""
            clauses.append(f"{verdict} {'from' if verdict == 'indistinguishable' else 'than'} {name}{cases}")
    if not clauses:
        return "Too little is held out for a verdict."
    return f"That is {', '.join(clauses[:-1])} and {clauses[-1]}."


def findings(tables: Tables) -> Iterator[tuple[str, str]]:
    """(the section that it sums up, a sentence or two)."""
    trained = sound_rows(main_rows(tables["probes"]), tables["sets"]).query("source == 'trained'")
    comparisons = sound_rows(main_rows(tables["comparisons"]), tables["sets"])
    yield from choice_findings(tables)
    for row in tables["seen_by_adapter"].itertuples():
        yield (
            "photos",
            f"{row.model}'s adapter learned from the photos of {row.n:,} frames of {row.set}. It was not asked about "
            "those, but probes and steering use them, and so flatter its language taps.",
        )
    yield "photos", _photos(trained[trained.split == "photo"], comparisons[comparisons.split == "photo"])
    yield from _direction(main_tap_rows(tables["probes"]).query("source == 'trained' and split == 'photo'"))
    if len(rows := trained[trained.split == "random"]):
        yield (
            "probes",
            f"On the paper's split, the probe's mean error is {_by_model(rows)} (chance: {_span(rows.chance, 0)}). "
            f"{_verdicts(comparisons[comparisons.split == 'random'])} "
            "This split shows only whether neighbouring frames can be told apart.",
        )
    if arcs := inner_arcs(trained):
        widest = main_rows(tables["probes"]).merge(
            trained[trained.split == arcs[-1]][["model", "set", "scale", "split"]]
        )
        yield (
            "arcs",
            f"On held-out arcs of {arcs[-1][3:]}°, the error is {_by_model(trained[trained.split == arcs[-1]])}, and "
            f"{_span(widest.mae[widest.source == 'pixels'])} for raw pixels. Arcs show only whether the features "
            "change smoothly with the angle.",
        )
    swept = swept_rows(tables["probes"]).query("source == 'trained'")
    yield from _depth(swept[swept.pooling == main_pooling(set(swept.pooling) or {"flat"})])
    yield from _answers(tables["answers"])
    yield from _background(tables)
    for row in tables["steering"].head(MOST_NAMED).itertuples():
        yield "steering", f"Steering {row.model} on {row.set} {_steering(row)}"
    if len(checks := tables["interpolation"].query("source == 'trained'")):
        yield "interpolation", _resampling(checks)
    if names := list(tables["sets"].query("ambiguous_frames > 0").set.unique()):
        listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
        yield (
            "stimuli",
            (
                f"In {listed}, identical frames carry different labels, so no probe can be right on all of them."
                + ("" if trained.set.isin(names).all() else " The probes' ranges above leave those sets out.")
            ),
        )


def _photos(rows: pd.DataFrame, comparisons: pd.DataFrame) -> str:
    if rows.empty:
        return "No set has several photos, so this study says nothing on whether orientation as such is coded."

    poolings = " or ".join(sorted(set(rows.pooling)))
    opening = (
        f"On held-out photos, the error with {poolings} features is {_by_model(rows)} "
        f"(chance: {_span(rows.chance, 0)})."
    )
    verdicts = comparisons.pivot(index=["model", "set", "scale", "tap"], columns="control", values="verdict")
    verdicts = verdicts[verdicts.chance != "untested"].reindex(columns=["chance", *CONTROLS])
    if verdicts.empty:
        return f"{opening} A verdict needs at least {FEWEST_UNITS['photo']} photos or groups of like size."
    passed = verdicts[(verdicts[["chance", "shuffled"]] == "better").all(axis="columns")]
    sentences = [opening, _verdicts(comparisons)]
    if passed.empty:
        sentences.append("It does not beat both chance and shuffled labels: no sign of a code that carries over.")
        return " ".join(sentences)
    sentences.append(
        f"It beats both chance and shuffled labels{_share(len(passed), len(verdicts))}, so there orientation is coded "
        "in a way that carries over to new photos."
    )
    twinned = passed[passed.untrained.notna()]
    if learned := (twinned[["pixels", "untrained"]] == "better").all(axis="columns").sum():
        sentences.append(
            f"It also beats raw pixels and its twin{_share(learned, len(twinned))}, which credits training."
        )
    elif len(twinned):
        sentences.append("It is not shown to beat both raw pixels and its twin, which would credit training.")
    if len(twinned) < len(passed):
        without = _share(len(passed) - len(twinned), len(passed))
        sentences.append(f"No untrained twin ran{without}, so what training adds was not tested.")
    return " ".join(sentences)


def _share(count: int, total: int) -> str:
    return "" if total == 1 else " in every case" if count == total else f" in {count} of {total} cases"


def _direction(rows: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Where averaging tokens keeps how far a picture is turned, and loses which way."""
    lost = rows[
        (rows.pooling == "mean") & (rows.r2_cos > CLEARLY_READ) & (rows.r2_sin < HARDLY_READ) & rows.ci_low.notna()
    ]
    for row in lost.head(MOST_NAMED).itertuples():
        yield (
            "photos",
            f"On {row.set}, {tap_label(row.model, row.tap)}'s averaged tokens tell how far a photo is from upright "
            f"(R² {row.r2_cos:.2f}) but hardly which way it turned (R² {row.r2_sin:z.2f}).",
        )


def _depth(swept: pd.DataFrame) -> Iterator[tuple[str, str]]:
    for model, rows in list(swept.groupby("model"))[:MOST_NAMED]:
        split, name = ("photo", "held-out photos") if (rows.split == "photo").any() else ("random", "the paper's split")
        errors = rows[rows.split == split].groupby("tap", sort=False).mae.mean()
        stops = dict.fromkeys([errors.index[0], errors.idxmin(), errors.index[-1]])
        path = ", ".join(f"{errors[tap]:.1f}° at {tap}" + " (the lowest)" * (tap == errors.idxmin()) for tap in stops)
        yield "depth", f"From {model}'s first tap to its last, the error on {name} is {path}."


def _answers(answers: pd.DataFrame) -> Iterator[tuple[str, str]]:
    sentences = []
    for model, rows in list(answers.groupby("model"))[:MOST_NAMED]:
        named, asked = rows.n_angle.sum(), rows.n.sum()
        stated = (
            f"{named} of {asked} answers, off by {(rows.mae * rows.n_angle).sum() / named:.0f}° on average"
            if named
            else f"none of {asked} answers"
        )
        if unclear := rows.n_unclear.sum():
            stated += f" (and gives conflicting ones in {unclear}, which are left out as unclear)"
        likeliest = (rows.likelihood_mae * rows.n).sum() / asked
        sentences.append(f"{model} names an angle in {stated}, and its likeliest candidate is off by {likeliest:.0f}°.")
    if sentences:
        yield "answers", "When asked, " + " ".join(sentences)


def _background(tables: Tables) -> Iterator[tuple[str, str]]:
    condition = dict(zip(tables["sets"].set, tables["sets"].condition, strict=True))
    pairs = tables["transfer"]
    turned = pairs[(pairs.train.map(condition) == "fg") & (pairs.test.map(condition) != "fg")]
    if len(turned):
        error, pixels = turned.mae_foreground.median(), turned.mae_foreground_pixels.dropna()
        control = f" Raw pixels score {pixels.median():.1f}°." if len(pixels) else ""
        conclusion = (
            "mostly follows the foreground"
            if error < 22.5
            else "is thrown off by it"
            if error > 45
            else "is partly thrown off by it"
        )
        yield (
            "background",
            (
                "When a background that stood still in training turns, the probe is off by "
                f"{turned.mae.median():.0f}° against the label θ, as the paper scores it, and by {error:.1f}° "
                f"against the foreground's true angle (medians of {len(turned)} pairs). So it {conclusion}.{control}"
            ),
        )


def _steering(row: pd.Series) -> str:
    if row.verdict == "inconclusive":
        return (
            "is inconclusive: swapping in the other frame's features whole does not reliably move the answer "
            "toward its angle."
        )
    comparison = {"used": "better than", "opposed": "worse than", "indistinguishable": "indistinguishable from"}[
        row.verdict
    ]
    return (
        f"along the probe's directions has {row.probe_share:.0%} of the effect of a whole swap, which is {comparison} "
        f"random steps ({row.random_share:.0%})."
        + (" The language model uses those directions." if row.verdict == "used" else "")
    )


def _resampling(checks: pd.DataFrame) -> str:
    leaks = [
        f"θ{'' if period == 360 else f' modulo {period}°'} to within {_span(rows.mae)} (chance: {_span(rows.chance)})"
        for period, rows in checks[checks.verdict == "better"].groupby("period")
    ]
    if not leaks:
        return "After turning by θ and back, the probe is not shown to read θ better than chance."
    return f"Resampling gives the angle away: after turning by θ and back, the probe still reads {' and '.join(leaks)}."
