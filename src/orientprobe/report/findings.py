"""The report's opening sentences. Each claims only what its test shows (docs/method.md)."""

from collections.abc import Iterator

import pandas as pd

from orientprobe.report.style import Tables, inner_arcs, main_rows, sound_rows, swept_rows

CONTROLS = {
    "pixels": "raw pixels",
    "untrained": "the untrained twin",
    "nearest": "the nearest training frame",
    "shuffled": "shuffled labels",
}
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
        counts = comparisons.verdict[comparisons.control == control].value_counts()
        if len(counts):
            (verdict, count), *others = counts.items()
            rest = "".join(f", {other} in {number}" for other, number in others)
            cases = f" (in {count} of {counts.sum()} cases{rest})" if others else ""
            clauses.append(f"{verdict} {'from' if verdict == 'indistinguishable' else 'than'} {name}{cases}")
    return f"{', '.join(clauses[:-1])} and {clauses[-1]}"


def findings(tables: Tables) -> Iterator[tuple[str, str]]:
    """(the section that it sums up, a sentence or two)."""
    trained = sound_rows(main_rows(tables["probes"]), tables["sets"]).query("source == 'trained'")
    comparisons = sound_rows(main_rows(tables["comparisons"]), tables["sets"])
    rows = trained[trained.split == "random"]
    yield (
        "probes",
        (
            f"On the paper's split, the probe's mean error is {_by_model(rows)} (chance: {_span(rows.chance, 0)}). "
            f"That is {_verdicts(comparisons[comparisons.split == 'random'])}. "
            "This split shows only whether neighbouring frames can be told apart."
        ),
    )
    if arcs := inner_arcs(trained):
        yield (
            "arcs",
            (
                f"On held-out arcs of {arcs[-1][3:]}°, the error is "
                f"{_by_model(trained[trained.split == arcs[-1]])}. That is "
                f"{_verdicts(comparisons[comparisons.split == arcs[-1]])}. Arcs show only whether the features "
                "change smoothly with the angle."
            ),
        )
    yield "photos", _photos(trained[trained.split == "photo"], comparisons[comparisons.split == "photo"])
    yield from _depth(swept_rows(tables["probes"]).query("source == 'trained' and pooling == 'flat'"))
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

    def beats(*controls: str) -> pd.Series:
        better = (comparisons.verdict == "better") & comparisons.control.isin(controls)
        return better.groupby([comparisons[key] for key in ("model", "set", "scale", "tap")]).sum() == len(controls)

    passed = beats("shuffled", "chance")
    conclusion = "It does not beat both chance and shuffled labels: no sign of a code that carries over to new photos."
    if passed.any():
        learned = (passed & beats("pixels", "untrained")).sum()
        conclusion = (
            f"In {passed.sum()} of {len(passed)} cases it beats both chance and shuffled labels, so there orientation "
            f"is coded in a way that carries over to new photos. In {learned or 'none'} of those it also beats raw "
            "pixels and the untrained twin, which is what would credit the training."
        )
    return (
        f"On held-out photos, the error is {_by_model(rows)} (chance: {_span(rows.chance, 0)}). "
        f"That is {_verdicts(comparisons)}. {conclusion}"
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
