"""How does the angle reach the answer?"""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from orientprobe.config.study import Study
from orientprobe.report.contents import Contents
from orientprobe.report.leads import Lead
from orientprobe.report.parts import Finding, Section, StageReport, Wanted, each_model_on_a_set
from orientprobe.report.rows import Tables, where
from orientprobe.report.style import CONTROL_COLOUR, GUIDE, add_legend, line_styles, panels, plot_with_band
from orientprobe.report.wording import MOST_NAMED, scored, signed, with_intervals
from orientprobe.stages.choose.plots import SCORE_TITLES

LOG_ODDS_MARGIN = 0.1  # in log-odds. Less counts as no evidence
TESTS = {"patch": "tokens patched from the opposite angle", "block": "attention blocked"}


def _plot(rows: pd.DataFrame) -> Figure:
    """Of patches or of blocks, with a panel for each contrast. Dotted lines are the controls."""
    is_patch = rows.test.iloc[0] == "patch"
    in_all_layers = (rows.first_layer == 0) & (rows.last_layer == rows.last_layer.max())
    rows = rows if is_patch or in_all_layers.all() else rows[~in_all_layers]
    contrasts = [each for each in rows.contrast.unique() if each != "all"] or ["all"]
    figure, axes = panels(len(contrasts), height=1.3, left=0.48)
    for panel, contrast in zip(axes, contrasts, strict=True):
        own = rows[rows.contrast == contrast]
        for (tokens, line), mark in zip(own.groupby("tokens"), line_styles(), strict=False):
            plot_with_band(panel, line.first_layer, line, "effect", label=tokens.replace(">", " → "), **mark)
            panel.plot(line.first_layer, line.control, ":", color=mark["color"], linewidth=0.7)
        panel.axhline(0, **GUIDE)
        whole = -own.evidence.iloc[0] * (2 if is_patch else 1)
        panel.axhline(whole, color=CONTROL_COLOUR, linestyle="-.", linewidth=0.7, label="the whole effect")
        panel.set(title=SCORE_TITLES.get(contrast, "All angles"), ylabel="change in log-odds")
        panel.set(
            xlabel="layer patched" if is_patch else "first layer blocked",
            xticks=own.first_layer.unique()[:: 1 + own.first_layer.nunique() // 8],
        )
    return add_legend(figure)


def sections(tables: Tables, config: Study) -> Iterator[Section]:
    yield Section(
        12,
        "trace",
        "Trace",
        "How does the angle reach the answer?",
        "The evidence is the log-odds of a frame's angle over the opposite one, and an effect is the change in it. "
        "A patch's control comes from another photo at the same angle, and a block's cuts as many links at random. "
        "In the figures, controls are dotted.",
        "trace",
        [with_intervals(tables["trace"])],
        "Tracing: list sets under a model's 'trace'.",
    )


def figures(contents: Contents) -> Iterator[Wanted]:
    for subject in each_model_on_a_set(contents):
        for (question, test), rows in subject.rows("trace").groupby(["question", "test"]):
            if test in TESTS:
                yield subject.figure("trace", f"{question}@{test}", f"'{question}', {TESTS[test]}", _plot, rows)


def _shuffles(tables: Tables) -> pd.DataFrame:
    return where(tables["trace"], test="shuffle", contrast="all").head(MOST_NAMED)


def count_tests(tables: Tables) -> int:
    return _shuffles(tables).evidence_high.count()


def findings(tables: Tables, tests: int) -> Iterator[Finding]:
    for _, row in _shuffles(tables).iterrows():
        yield Finding(13, "trace", _sentence(row, tests), [row.model], [row.set])


def _sentence(row: Any, tests: int) -> str:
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
        f"{opening} favours the right angle over its opposite by {scored(row, 'evidence')} in log-odds. "
        f"Shuffling the image tokens changes that by {scored(row, 'effect')}."
    )


REPORT = StageReport(sections, figures, count_tests, findings)
