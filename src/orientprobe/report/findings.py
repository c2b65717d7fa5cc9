"""The report's sentences, strongest evidence first. Each claims only what its test shows (docs/method.md)."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from orientprobe.report import probe_findings
from orientprobe.report.choice_findings import choice_findings, count_choice_tests
from orientprobe.report.leads import Lead, signed
from orientprobe.report.probe_findings import MARGIN, MOST_NAMED, degrees, listed, signed_degrees
from orientprobe.report.rows import Tables, set_size, where

Finding = tuple[str, str]  # the section that it sums up, and a few sentences
OPENING_LETTERS = 420  # the opening stops at the first finding that passes this
FOLLOWS, THROWN_OFF = 22.5, 45  # degrees of error against the foreground's angle


def count_tests(tables: Tables) -> int:
    """All that any sentence could rest on. Which sentences open the report depends on the results."""
    steering, resampling = 2 * len(tables["steering"]), where(tables["interpolation"], source="trained").ci_low.count()
    return probe_findings.count_tests(tables) + count_choice_tests(tables) + steering + resampling


def findings(tables: Tables) -> Iterator[Finding]:
    for row in tables["seen_by_adapter"].itertuples():
        yield (
            "photos",
            f"{row.model}'s adapter learned from the photos of {row.n:,} frames of {row.set}. No score that the "
            "adapter could change counts those.",
        )
    tests = count_tests(tables)
    yield from choice_findings(tables, tests)
    yield from (("photos", text) for text in probe_findings.on_photos(tables, tests))
    yield from (("probes", text) for text in probe_findings.on_the_papers_split(tables, tests))
    yield from _answers(tables["answers"])
    yield from (("photos", text) for text in probe_findings.on_direction(tables))
    yield from (("depth", text) for text in probe_findings.on_depth(tables))
    yield from (("arcs", text) for text in probe_findings.on_arcs(tables))
    yield from _background(tables)
    for row in tables["steering"].head(MOST_NAMED).itertuples():
        yield "steering", f"Steering {row.model} on {row.set} {_steering(row, tests)}"
    if len(checks := tables["interpolation"].query("source == 'trained'")):
        yield "interpolation", _resampling(checks, tables, tests)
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
        own = pairs[(pairs.train == pairs.test) & pairs.train.isin(turned.train)].mae.median()
        if error < FOLLOWS:
            conclusion = "mostly follows the foreground"
        elif own >= FOLLOWS:
            conclusion = f"cannot tell what the background does, since it is off by {own:.0f}° on its own set too"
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


def _steering(row: Any, tests: int) -> str:
    swap = Lead.of(row.swap, row.swap_ci_high, row.units, tests)
    if not swap.is_tested:
        return "has too few pairs for a verdict."
    if not swap.is_ahead:
        return (
            "is inconclusive: swapping in the other frame's features whole changes the log-odds of its angle by "
            f"{swap.with_interval(signed)}, so there is no clear effect to compare with."
        )
    lead = Lead.of(row.probe - row.random, row.beyond_random_ci_high, row.units, tests)
    text = (
        f"along the probe's directions has {row.probe_share:.0%} of the effect of a whole swap, and random steps "
        f"{row.random_share:.0%}."
    )
    if lead.is_ahead:
        return f"{text} The language model uses those directions."
    if lead.is_behind:
        return f"{text} The probe's steps do less than random ones."
    if lead.at_most < MARGIN * row.swap:
        return f"{text} The two differ by at most {lead.at_most / row.swap:.0%} of a whole swap."
    return (
        f"{text} These pairs cannot tell the two apart: they differ by {lead.with_interval(signed)} in log-odds. "
        f"{lead.would_tell(row.n_pairs, MARGIN * row.swap)} pairs would tell."
    )


def _resampling(checks: pd.DataFrame, tables: Tables, tests: int) -> str:
    if (checks := checks.dropna(subset="ci_low")).empty:
        return "Too few frames are held out to tell whether resampling gives the angle away."
    leads = [(Lead.in_error(row, tests), row) for row in checks.itertuples()]
    leaks = [
        f"θ{'' if period == 360 else f' modulo {period}°'} to {degrees(rows.mae)} (chance: {degrees(rows.chance)})"
        for period, rows in checks[[lead.is_ahead for lead, _ in leads]].groupby("period")
    ]
    if leaks:
        read = " and ".join(leaks)
        return f"Resampling gives the angle away: after turning by θ and back, the probe still reads {read}."
    lead, row = max(leads, key=lambda pair: (pair[0].mean + pair[0].reach) / pair[1].chance)
    text = f"After turning by θ and back, the probe's lead over guessing is {lead.with_interval(signed_degrees)}."
    if lead.mean + lead.reach < MARGIN * row.chance:
        return f"{text} So resampling gives little away, if anything."
    needed = lead.would_tell(set_size(tables, row.set, "frames"), MARGIN * row.chance)
    return f"{text} These frames cannot tell whether resampling gives the angle away. {needed} frames would."
