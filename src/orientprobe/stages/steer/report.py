"""Does the language model use what the probe finds?"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from orientprobe.config.study import Study
from orientprobe.report.contents import Contents
from orientprobe.report.leads import MARGIN, Lead
from orientprobe.report.parts import Finding, Section, StageReport, Wanted, each_model_on_a_set
from orientprobe.report.rows import Tables
from orientprobe.report.style import COLOURS, GUIDE, labelled_rows
from orientprobe.report.wording import MOST_NAMED, signed


def _plot(pairs: pd.DataFrame) -> Figure:
    steps = {"swap": "a whole swap", "probe": "the probe's step", "random": "random steps"}
    figure, (panel,) = labelled_rows(list(steps.values()), 1, 0.35, above=0.05)
    jitter = np.linspace(-0.25, 0.25, len(pairs))
    for row, column in enumerate(steps):
        panel.plot(pairs[column], row + jitter, "o", color=COLOURS[row], alpha=0.6, markersize=2)
        panel.plot(pairs[column].mean(), row, "|", color="black", markersize=18, markeredgewidth=1.5)
    panel.axvline(0, **GUIDE)
    panel.set_xlabel("change in log-odds toward the other angle")
    return figure


def sections(tables: Tables, config: Study) -> Iterator[Section]:
    yield Section(
        50,
        "steering",
        "Steering",
        "Does the language model use what the probe finds?",
        "Each dot is a pair of frames, and the bar is their mean. The probe's step is the smallest that makes it "
        "read the other frame's angle, and random steps are as long. Shares are of the whole swap's effect, and "
        "are given only if it has one.",
        "steering steering_pairs",
        [tables["steering"]],
        "Steering: list sets under a model's 'steer'.",
    )


def figures(contents: Contents) -> Iterator[Wanted]:
    for subject in each_model_on_a_set(contents):
        if len(pairs := subject.rows("steering_pairs")):
            yield subject.figure("steering", "", "", _plot, pairs)


def count_tests(tables: Tables) -> int:
    return 2 * len(tables["steering"])  # the whole swap, and the probe's step against random ones


def findings(tables: Tables, tests: int) -> Iterator[Finding]:
    for row in tables["steering"].head(MOST_NAMED).itertuples():
        yield Finding(
            60, "steering", f"Steering {row.model} on {row.set} {_effect(row, tests)}", [row.model], [row.set]
        )


def _effect(row: Any, tests: int) -> str:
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


REPORT = StageReport(sections, figures, count_tests, findings)
