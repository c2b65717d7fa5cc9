"""Figures of the probes' scores."""

from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from orientprobe.config.taps import ONE_VECTOR_TAP, main_pooling
from orientprobe.report.rows import SPLIT_TITLES, depth_of, groups_of, set_label, tap_label
from orientprobe.report.style import (
    CHANCE,
    COLOURS,
    GUIDE,
    SMALLEST_ERROR,
    SOURCES,
    add_legend,
    angle_ticks,
    depth_ticks,
    fitted,
    labelled_rows,
    log_axis,
    panels,
    plot_scores,
)
from orientprobe.stages.probe.measures import ANGLE, Measure

FITTED_SOURCES = ("trained", "untrained", "pixels")
MOST_OVERVIEW_ROWS = 12
TEXT_POSITIONS: dict[str, tuple[dict[str, Any], str]] = {
    "question": ({"linestyle": ":", "markersize": 1.5}, ", question"),
    "answer": ({"linestyle": "--", "markerfacecolor": "white"}, ", last position"),
}


def beside_controls(probes: pd.DataFrame, measure: Measure = ANGLE) -> Figure:
    """Of one split. A row for each model and set or, if those are many, for each model, with a mark for each set."""
    split, keys = probes.split.iloc[0], ["model", "tap", "set", "scale"]
    cases, least = probes.groupby(keys).ngroups, 0 if split == "photo" else SMALLEST_ERROR
    names_sets = probes.groupby(["set", "scale"]).ngroups > 1 and cases <= MOST_OVERVIEW_ROWS
    rows = groups_of(probes, keys if names_sets else keys[:2])
    labels = [tap_label(*key[:2]) + (f" on {set_label(*key[2:])}" if names_sets else "") for key, _ in rows]
    figure, (panel,) = labelled_rows(labels, 1, max(0.3 if cases == len(rows) else 0.5, 0.9 / len(rows)))
    for row, (_, scores) in enumerate(rows):
        for offset, source in zip((-0.28, 0, 0.28), FITTED_SOURCES, strict=True):
            if len(found := scores[scores.source == source]):
                y = row + offset + (np.linspace(-0.1, 0.1, len(found)) if len(found) > 1 else np.zeros(1))
                low, high = (found[bound].astype(float).clip(least) for bound in ("ci_low", "ci_high"))
                panel.hlines(y, low, high, color=SOURCES[source]["color"], linewidth=1 if len(found) == 1 else 0.4)
                panel.plot(found.score.clip(least), y, linestyle="", clip_on=False, **SOURCES[source])
        for chance in scores.chance.unique():
            panel.plot([max(chance, least)] * 2, [row - 0.5, row + 0.5], **CHANCE)
    intervals = ", with 95% intervals" if probes.ci_low.notna().any() else ""
    title = SPLIT_TITLES[split] + ("" if measure.is_turn else f": {measure.target}")
    panel.set(title=fitted(title, 2), xlabel=measure.on_axis + intervals)
    if split == "photo":
        panel.set_xlim(0, 1 if measure.is_accuracy else None)
        if measure.kind == "angle":
            angle_ticks(panel.xaxis)
    else:
        log_axis(panel, "x")
    return add_legend(figure)


def _dots(panel: Any, x: Any, y: Any) -> None:
    many = len(x) > 500
    style = {"markersize": 1.5, "alpha": 0.35, "rasterized": True} if many else {"markersize": 2.5}
    panel.plot(x, y, "o", color=COLOURS[0], markeredgewidth=0, **style)


def predicted_against_true(predictions: pd.DataFrame) -> Figure:
    """Of one probe, on one split."""
    figure, (angles, errors) = panels(2, left=0.45)
    angles.axline((predictions.angle.min(),) * 2, slope=1, **GUIDE)
    _dots(angles, predictions.angle, predictions.angle + predictions.error)
    angles.set(title=SPLIT_TITLES[predictions.split.iloc[0]], xlabel="true angle (°)", ylabel="predicted (°)")
    errors.axhline(0, **GUIDE)
    _dots(errors, predictions.angle, predictions.error)
    errors.set(xlabel="true angle (°)", ylabel="error (°)")
    for axis in (angles.xaxis, angles.yaxis, errors.xaxis):
        angle_ticks(axis)
    return figure


def error_distribution(predictions: pd.DataFrame) -> Figure:
    figure, (histogram, box, qq, pp) = panels(4, height=0.9, left=0.45)
    errors = np.sort(predictions.error)
    normal = NormalDist(errors.mean(), errors.std() or 1)
    ranks = (np.arange(len(errors)) + 0.5) / len(errors)
    histogram.stairs(*np.histogram(errors, "sturges", density=True), fill=True, color=COLOURS[5])
    curve = np.linspace(normal.inv_cdf(0.002), normal.inv_cdf(0.998), 100)
    histogram.plot(curve, list(map(normal.pdf, curve)), color="black")
    histogram.set(title=SPLIT_TITLES[predictions.split.iloc[0]], xlabel="error (°)", ylabel="density", yticks=[])
    for panel, x, y in ((qq, list(map(normal.inv_cdf, ranks)), errors), (pp, ranks, list(map(normal.cdf, errors)))):
        _dots(panel, x, y)
        panel.axline((x[0], x[0]), slope=1, **GUIDE)
    qq.set(title="Q-Q", xlabel="normal quantile (°)", ylabel="error (°)")
    pp.set(title="P-P", xlabel="observed probability", ylabel="normal probability")
    box.boxplot(errors, widths=0.4, medianprops={"color": COLOURS[1]}, flierprops={"markersize": 2})
    box.set(title="Box", ylabel="error (°)", xticks=[])
    return figure


def _error_against(probes: pd.DataFrame, x: str, label: str, ticks: dict[float, str]) -> Figure:
    groups = list(probes.groupby(["model", "tap"]))
    figure, axes = panels(len(groups), above=0.27)
    for panel, (key, scores) in zip(axes, groups, strict=True):
        plot_scores(panel, scores, x)
        panel.set(title=fitted(tap_label(*key)), xlabel=label, xticks=list(ticks), xticklabels=list(ticks.values()))
    return add_legend(figure)


def error_against_arc(probes: pd.DataFrame) -> Figure:
    inner = probes[probes.split.str.match("random|arc")]
    inner = inner.assign(width=inner.split.replace("random", "arc0").str[3:].astype(float))
    return _error_against(inner, "width", "held-out arc (°)", {width: f"{width:g}" for width in inner.width.unique()})


def error_against_scale(probes: pd.DataFrame) -> Figure:
    scaled = probes.assign(halvings=np.log2(probes.scale.astype(float)))
    return _error_against(scaled, "halvings", "scale", dict(zip(scaled.halvings, scaled.scale, strict=True)))


def error_against_depth(probes: pd.DataFrame, answers: pd.DataFrame, measure: Measure = ANGLE) -> Figure:
    """From the pixels, through each tap, to what the model says."""
    depths = sorted({depth_of(tap) for tap in probes.tap})
    probes = probes.assign(x=[1 + depths.index(depth_of(tap)) for tap in probes.tap])
    poolings = sorted(set(probes.pooling))
    views = [*(("photo", pooling) for pooling in poolings), ("random", main_pooling(poolings))]
    views = [view for view in views if view in set(zip(probes.split, probes.pooling, strict=True))]
    figure, axes = panels(len(views), columns=1, below=0.42)
    gap = max(1, len(depths) // 8)  # keeps the end labels clear of their neighbours
    ticks = {1 - gap: "pixels"} | depth_ticks(depths, 1) | ({len(depths) + gap: "answer"} if len(answers) else {})
    for panel, (split, pooling) in zip(axes, views, strict=True):
        scores = probes[(probes.split == split) & (probes.pooling == pooling)]
        least = 0 if split == "photo" else SMALLEST_ERROR
        for source in ("trained", "untrained"):
            _lines_by_depth(panel, scores[scores.source == source].sort_values("x"), source, least)
        pixels = max(scores.score[scores.source == "pixels"].iloc[0], least)
        panel.plot(1 - gap, pixels, linestyle="", **SOURCES["pixels"])
        panel.axhline(pixels, color=SOURCES["pixels"]["color"], linewidth=0.5)
        panel.axhline(scores.chance.iloc[0], **CHANCE)
        for column, marker, label in (("mae", "*", "stated answer"), ("likelihood_mae", "P", "likeliest answer")):
            if len(answers) and answers[column].notna().any():
                panel.plot(len(depths) + gap, answers[column].iloc[0], marker, color="black", markersize=5, label=label)
        panel.set(title=f"{SPLIT_TITLES[split]}, {pooling}", ylabel=measure.on_axis)
        if split == "random":
            log_axis(panel, "y")
        else:
            panel.set_ylim(bottom=0)
        panel.set_xticks(list(ticks), list(ticks.values()), rotation=45, ha="right", rotation_mode="anchor")
    return add_legend(figure)


def _lines_by_depth(panel: Any, rows: pd.DataFrame, source: str, least: float) -> None:
    style = SOURCES[source]
    positions = np.array([tap.partition(".")[0] if tap.startswith(ONE_VECTOR_TAP) else "" for tap in rows.tap])
    for position, line in rows.groupby(positions):
        extra, label = TEXT_POSITIONS.get(position, ({}, ""))
        panel.plot(line.x, line.score.clip(least), **style | extra | {"label": style["label"] + label})
        if source == "trained" and not extra:
            low, high = (line[bound].astype(float).clip(least) for bound in ("ci_low", "ci_high"))
            panel.fill_between(line.x, low, high, color=style["color"], alpha=0.15, linewidth=0)
