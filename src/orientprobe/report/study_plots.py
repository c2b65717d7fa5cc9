"""Figures of substitution, the background study, answers and steering."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from orientprobe.core.angles import wrap
from orientprobe.report.probe_plots import SPLIT_TITLES
from orientprobe.report.rows import tap_label
from orientprobe.report.style import (
    COLOURS,
    GUIDE,
    LETTER,
    SOURCES,
    add_legend,
    angle_ticks,
    fitted,
    labelled_rows,
    line_styles,
    log_axis,
    panels,
    plot_scores,
)

ORDER_TITLES = {"weight": "Swapped by weight", "difference": "By difference", "random": "At random"}


def substitution(curves: pd.DataFrame, refits: pd.DataFrame) -> Figure:
    """Of one model and tap."""
    figure, axes = panels(4, height=0.9)
    width = curves.n[curves.source == "trained"].max()
    for panel, (order, title) in zip(axes, ORDER_TITLES.items(), strict=False):
        ordered = curves[curves.order == order]
        for (target, curve), mark in zip(
            ordered[ordered.source == "trained"].groupby("target"), line_styles(), strict=False
        ):
            panel.plot(curve.n / 1000, curve.ratio, color=mark["color"], linewidth=0.7, label=f"target {target:g}°")
        for source, dashes in (("untrained", "--"), ("pixels", ":")):
            if len(median := ordered[ordered.source == source].groupby("n").ratio.median()):
                x = median.index / median.index.max() * width / 1000
                panel.plot(x, median, dashes, color="black", label=SOURCES[source]["label"])
        panel.set(title=title, xlabel="thousands of features", ylabel=f"way from {curves.anchor.iloc[0]:g}°")
    refit = axes[-1]
    if len(refits):
        plot_scores(refit, refits[refits.order == "random"], "k", chance=False)
        log_axis(refit, "x", errors=False)
        refit.set_xticks([10, 1000])
    refit.set(title="Refitted", xlabel="random features")
    for line in refit.lines:
        line.set_label(f"refit: {line.get_label().split()[-1]}")
    return add_legend(figure)


def transfer_matrix(pairs: pd.DataFrame) -> Figure:
    """Rows are the sets trained on, and columns those tested on."""
    trains, tests = sorted(pairs.train.unique()), sorted(pairs.test.unique())
    left, below = (
        min(0.12 + slant * LETTER * max(map(len, names)), 1.6) for slant, names in ((1, trains), (0.75, tests))
    )
    figure, axes = panels(2, columns=1, height=max(0.17 * len(trains), 0.5), left=left, below=below)
    titles = {"mae": "Error against the label θ (°)", "mae_foreground": "Against the foreground's angle (°)"}
    for panel, (column, title) in zip(axes, titles.items(), strict=True):
        matrix = pairs.pivot(index="train", columns="test", values=column).loc[trains, tests].to_numpy(float)
        panel.imshow(matrix, cmap="cividis", vmin=0, vmax=90, aspect="auto")
        for y, x in np.argwhere(~np.isnan(matrix)):
            text = f"{matrix[y, x]:.{1 if matrix[y, x] < 10 else 0}f}"
            colour = "white" if matrix[y, x] < 50 else "black"
            panel.text(x, y, text, ha="center", va="center", fontsize=5.5, color=colour)
        panel.set_xticks(range(len(tests)), tests, rotation=45, ha="right", rotation_mode="anchor")
        panel.set_yticks(range(len(trains)), trains)
        panel.set_title(title)
    return figure


def transfer_predictions(predictions: pd.DataFrame) -> Figure:
    groups = list(predictions.groupby("test"))
    figure, axes = panels(len(groups), left=0.45, above=0.27)
    for panel, (test, rows) in zip(axes, groups, strict=True):
        truth = rows.drop_duplicates("angle").sort_values("angle")
        panel.plot(truth.angle, truth.angle, label="label θ", **GUIDE)
        panel.plot(truth.angle, truth.foreground_angle, "--", color="black", linewidth=0.6, label="foreground's angle")
        for (key, line), mark in zip(rows.groupby(["model", "tap"]), line_styles(), strict=False):
            # Of a prediction's equal values, the one nearest to the two lines.
            middle = (line.angle + line.foreground_angle) / 2
            shown = middle + wrap(line.predicted - middle)
            style = {"linestyle": "", "markersize": 1.5, "rasterized": len(line) > 500}
            panel.plot(line.angle, shown, label=tap_label(*key), **style, **mark)
        panel.set(title=fitted(f"tested on {test}"), xlabel="label θ (°)", ylabel="predicted (°)")
        angle_ticks(panel.xaxis)
        angle_ticks(panel.yaxis)
    return add_legend(figure)


def answers(frames: pd.DataFrame, predictions: pd.DataFrame) -> Figure:
    """Of one model."""
    figure, (panel,) = panels(1, height=1.6, left=0.45)
    probe = predictions[predictions.tap == predictions.tap.min()]
    label = f"probe, {SPLIT_TITLES[probe.split.iloc[0]].lower()}"
    panel.axline((0, 0), slope=1, **GUIDE)
    panel.plot(probe.angle % 360, probe.angle % 360 + probe.error, ".", color=COLOURS[0], label=label)
    panel.plot(frames.angle % 360, frames.likeliest, "+", color=COLOURS[2], markersize=4, label="likeliest answer")
    panel.plot(
        frames.angle % 360, frames.clockwise, "s", color=COLOURS[1], markerfacecolor="none", label="stated answer"
    )
    title = f"{frames.clockwise.count()} of {len(frames)} answers name an angle"
    panel.set(title=title, xlabel="true angle (°)", ylabel="answer (°)")
    angle_ticks(panel.xaxis)
    angle_ticks(panel.yaxis)
    return add_legend(figure)


def steering(pairs: pd.DataFrame) -> Figure:
    steps = {"swap": "a whole swap", "probe": "the probe's step", "random": "random steps"}
    figure, (panel,) = labelled_rows(list(steps.values()), 1, 0.35, above=0.05)
    jitter = np.linspace(-0.25, 0.25, len(pairs))
    for row, column in enumerate(steps):
        panel.plot(pairs[column], row + jitter, "o", color=COLOURS[row], alpha=0.6, markersize=2)
        panel.plot(pairs[column].mean(), row, "|", color="black", markersize=18, markeredgewidth=1.5)
    panel.axvline(0, **GUIDE)
    panel.set_xlabel("change in log-odds toward the other angle")
    return figure
