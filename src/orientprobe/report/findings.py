"""The report's sentences, strongest evidence first. Each claims only what its test shows (docs/method.md)."""

from collections.abc import Iterable, Iterator

import pandas as pd

from orientprobe.report import probe_findings
from orientprobe.report.choice_findings import choice_findings
from orientprobe.report.probe_findings import MOST_NAMED, cases_on, degrees, listed
from orientprobe.report.rows import Tables

Finding = tuple[str, str]  # the section that it sums up, and a few sentences
OPENING_LETTERS = 420  # the opening stops at the first finding that passes this
FOLLOWS, THROWN_OFF = 22.5, 45  # degrees of error against the foreground's angle


def findings(tables: Tables) -> Iterator[Finding]:
    for row in tables["seen_by_adapter"].itertuples():
        yield (
            "photos",
            f"{row.model}'s adapter learned from the photos of {row.n:,} frames of {row.set}. It was not asked about "
            "those, but probes and steering use them, and so flatter its language taps.",
        )
    yield from choice_findings(tables)
    photos, neighbours = cases_on(tables, "photo"), cases_on(tables, "random")
    if len(photos):
        yield "photos", probe_findings.on_photos(photos)
    if len(neighbours):
        yield "probes", probe_findings.on_the_papers_split(neighbours, has_photos=len(photos) > 0)
    yield from _answers(tables["answers"])
    yield from (("photos", text) for text in probe_findings.on_direction(tables))
    yield from (("depth", text) for text in probe_findings.on_depth(tables))
    yield from (("arcs", text) for text in probe_findings.on_arcs(tables))
    yield from _background(tables)
    for row in tables["steering"].head(MOST_NAMED).itertuples():
        yield "steering", f"Steering {row.model} on {row.set} {_steering(row)}"
    if len(checks := tables["interpolation"].query("source == 'trained'")):
        yield "interpolation", _resampling(checks)
    if names := list(tables["sets"].query("ambiguous_frames > 0").set.unique()):
        some = listed([*names[:3], f"{len(names) - 3} more"] if len(names) > 3 else names)
        left_out = "" if tables["probes"].set.isin(names).all() else " The probes' figures above leave those sets out."
        yield (
            "stimuli",
            f"In {some}, identical frames carry different labels, so no probe can be right on all.{left_out}",
        )


def opening(found: Iterable[Finding]) -> list[Finding]:
    """The first few, which the page and the terminal start with."""
    first: list[Finding] = []
    for each in found:
        if sum(len(text) for _, text in first) >= OPENING_LETTERS:
            break
        first.append(each)
    return first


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
    if len(turned := turned.dropna(subset="mae_foreground")):
        error, pixels = turned.mae_foreground.median(), turned.mae_foreground_pixels.dropna()
        control = f" Raw pixels score {pixels.median():.1f}°." if len(pixels) else ""
        if error < FOLLOWS:
            conclusion = "mostly follows the foreground"
        else:
            conclusion = "is thrown off by it" if error > THROWN_OFF else "is partly thrown off by it"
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
    comparisons = {"used": "better than", "opposed": "worse than", "indistinguishable": "indistinguishable from"}
    comparison = comparisons[row.verdict]
    return (
        f"along the probe's directions has {row.probe_share:.0%} of the effect of a whole swap, which is {comparison} "
        f"random steps ({row.random_share:.0%})."
        + (" The language model uses those directions." if row.verdict == "used" else "")
    )


def _resampling(checks: pd.DataFrame) -> str:
    leaks = [
        f"θ{'' if period == 360 else f' modulo {period}°'} to {degrees(rows.mae)} (chance: {degrees(rows.chance)})"
        for period, rows in checks[checks.verdict == "better"].groupby("period")
    ]
    if (checks.verdict == "untested").all():
        return "Too few frames are held out to tell whether resampling gives the angle away."
    if not leaks:
        return "After turning by θ and back, the probe is not shown to read θ better than chance."
    return f"Resampling gives the angle away: after turning by θ and back, the probe still reads {' and '.join(leaks)}."
