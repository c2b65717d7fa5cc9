"""Figures of a probe on other sets."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from orientprobe.core.angles import wrap
from orientprobe.report.rows import tap_label
from orientprobe.report.style import GUIDE, LETTER, add_legend, angle_ticks, fitted, line_styles, panels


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
