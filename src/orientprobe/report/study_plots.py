"""Figures of substitution, the background study, answers and steering."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from orientprobe.angles import wrap
from orientprobe.report.style import (
    COLOURS,
    GUIDE,
    SOURCES,
    add_legend,
    grid,
    log_axis,
    marks,
    panels,
    plot_scores,
    tap_label,
)

ORDER_TITLES = {"weight": "by weight", "difference": "by difference", "random": "at random"}


def substitution(curves: pd.DataFrame, refits: pd.DataFrame) -> Figure:
    groups = list(curves.groupby(["model", "tap"]))
    figure, axes = grid(len(groups), 4, width=2.8, height=2.5)
    for row, ((model, tap), rows) in zip(axes, groups, strict=True):
        width = rows.n[rows.source == "trained"].max()
        for panel, (order, title) in zip(row, ORDER_TITLES.items(), strict=False):
            ordered = rows[rows.order == order]
            targets = ordered[ordered.source == "trained"].groupby("target")
            for (target, curve), mark in zip(targets, marks(), strict=False):
                panel.plot(curve.n / 1000, curve.ratio, color=mark["color"], linewidth=1, label=f"target {target:g}°")
            for source, dashes in (("untrained", "--"), ("pixels", ":")):
                if len(median := ordered[ordered.source == source].groupby("n").ratio.median()):
                    x = median.index / median.index.max() * width / 1000
                    panel.plot(x, median, dashes, color="black", label=SOURCES[source]["label"])
            panel.set(title=f"{tap_label(model, tap)}: {title}", xlabel="thousands of features swapped")
        row[0].set_ylabel(f"share of the way from {rows.anchor.iloc[0]:g}°")
        refit = refits[(refits.model == model) & (refits.tap == tap)]
        if len(refit):
            plot_scores(row[3], refit[refit.order == "random"], "k", chance=False)
            log_axis(row[3], "x", errors=False)
        row[3].set(title="refitted on k random features", xlabel="k")
        for line in row[3].lines:
            line.set_label(f"refit: {line.get_label()}")
    return add_legend(figure)


def transfer_matrix(pairs: pd.DataFrame) -> Figure:
    trains, tests = sorted(pairs.train.unique()), sorted(pairs.test.unique())
    figure, axes = grid(1, 2, width=1.6 + 0.42 * max(len(tests), 4), height=1.5 + 0.33 * len(trains), sharey=True)
    titles = {"mae": "Against the label θ (the paper's way)", "mae_foreground": "Against the foreground's true angle"}
    for panel, (column, title) in zip(axes[0], titles.items(), strict=True):
        matrix = pairs.pivot(index="train", columns="test", values=column).loc[trains, tests].to_numpy(float)
        shown = panel.imshow(matrix, cmap="cividis", vmin=0, vmax=90, aspect="auto")
        for y, x in np.argwhere(~np.isnan(matrix)):
            text = f"{matrix[y, x]:.{1 if matrix[y, x] < 10 else 0}f}"
            panel.text(
                x, y, text, ha="center", va="center", fontsize=8, color="white" if matrix[y, x] < 50 else "black"
            )
        panel.set_xticks(range(len(tests)), tests, rotation=45, ha="right", rotation_mode="anchor")
        panel.set_yticks(range(len(trains)), trains)
        panel.set(title=title, xlabel="tested on")
    axes[0, 0].set_ylabel("trained on")
    figure.colorbar(shown, ax=axes[0], label="mean absolute error (°)", extend="max")
    return figure


def transfer_predictions(predictions: pd.DataFrame) -> Figure:
    groups = list(predictions.groupby("test"))
    figure, axes = panels(len(groups))
    for panel, (test, rows) in zip(axes, groups, strict=True):
        truth = rows.drop_duplicates("angle").sort_values("angle")
        panel.plot(truth.angle, truth.angle, label="label θ", **GUIDE)
        panel.plot(truth.angle, truth.foreground_angle, "--", color="black", linewidth=0.8, label="foreground's angle")
        for (key, line), mark in zip(rows.groupby(["model", "tap"]), marks(), strict=False):
            # Of a prediction's equal values, the one nearest to the two lines.
            middle = (line.angle + line.foreground_angle) / 2
            panel.plot(
                line.angle,
                middle + wrap(line.predicted - middle),
                linestyle="",
                markersize=3,
                label=tap_label(*key),
                **mark,
            )
        panel.set(title=f"tested on {test}", xlabel="label θ (°)", ylabel="predicted (°)")
    return add_legend(figure)


def answers(frames: pd.DataFrame, predictions: pd.DataFrame) -> Figure:
    groups = list(frames.groupby("model"))
    figure, axes = panels(len(groups), height=3)
    for panel, (model, rows) in zip(axes, groups, strict=True):
        probe = predictions[predictions.model == model]
        probe = probe[probe.tap == probe.tap.min()]
        panel.axline((0, 0), slope=1, **GUIDE)
        panel.plot(probe.angle % 360, probe.angle % 360 + probe.error, ".", color=COLOURS[0], label="probe")
        panel.plot(rows.angle % 360, rows.likeliest, "+", color=COLOURS[2], markersize=6, label="likeliest answer")
        panel.plot(
            rows.angle % 360, rows.clockwise, "s", color=COLOURS[1], markerfacecolor="none", label="stated answer"
        )
        title = f"{model}: {rows.clockwise.count()} of {len(rows)} name an angle"
        panel.set(title=title, xlabel="true angle (°)", ylabel="answer (°)")
    return add_legend(figure)


def steering(pairs: pd.DataFrame) -> Figure:
    figure, axes = grid(1, 1, width=6, height=2.2)
    steps = {"swap": "the other frame's features", "probe": "the probe's step", "random": "random steps"}
    jitter = np.linspace(-0.25, 0.25, len(pairs))
    for row, column in enumerate(steps):
        axes[0, 0].plot(pairs[column], row + jitter, "o", color=COLOURS[row], alpha=0.6, markersize=3)
        axes[0, 0].plot(pairs[column].mean(), row, "|", color="black", markersize=26, markeredgewidth=2)
    axes[0, 0].axvline(0, **GUIDE)
    axes[0, 0].set(
        yticks=range(3),
        yticklabels=steps.values(),
        ylim=(2.5, -0.5),
        xlabel="change in log-odds toward the other angle",
    )
    return figure
