"""Figures of the probes on held-out photos."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from orientprobe.report.samples import Sample
from orientprobe.report.style import CHANCE, ERROR, GUIDE, SOURCES, add_legend, grid, log_axis, panels, tap_label

FITTED = ("trained", "untrained", "pixels")


def _label(model: str, tap: str, pooling: str) -> str:
    return f"{tap_label(model, tap)}, {pooling}"


def scores(probes: pd.DataFrame) -> Figure:
    """The error, and the cosine and the sine apart, which one figure for the error hides."""
    rows = list(probes.groupby(["model", "tap", "pooling"]))
    figure, axes = grid(1, 3, width=3.5, height=0.9 + 0.45 * len(rows), sharey=True)
    titles = {"mae": "Error", "r2_cos": "Cosine: how far from upright", "r2_sin": "Sine: which way it turned"}
    for panel, (column, title) in zip(axes[0], titles.items(), strict=True):
        for row, (_, found) in enumerate(rows):
            panel.axhspan(row - 0.5, row + 0.5, color="#f2f2f2" if row % 2 else "white", zorder=0)
            for offset, source in zip((-0.25, 0, 0.25), FITTED, strict=True):
                for each in found[found.source == source].itertuples():
                    panel.plot(getattr(each, column), row + offset, linestyle="", **SOURCES[source])
                    if column == "mae":
                        panel.hlines(row + offset, each.ci_low, each.ci_high, color=SOURCES[source]["color"])
        panel.axvline(probes.chance.iloc[0] if column == "mae" else 0, **CHANCE)
        panel.set(
            title=title, xlabel=ERROR if column == "mae" else "R² on held-out photos", ylim=(len(rows) - 0.5, -0.5)
        )
        panel.set_xlim(left=0) if column == "mae" else panel.set_xlim(right=1)
    axes[0, 0].set_yticks(range(len(rows)), [_label(*key) for key, _ in rows])
    return add_legend(figure)


def _lines(table: pd.DataFrame, x: str, label: str, chance: float | None) -> tuple[Figure, list[Any]]:
    groups = list(table.groupby(["pooling", "model", "tap"]))
    figure, axes = panels(len(groups), columns=min(4, max(2, len(groups) // table.pooling.nunique())), sharey=True)
    for panel, ((pooling, model, tap), rows) in zip(axes, groups, strict=True):
        for source in FITTED:
            if len(line := rows[rows.source == source].sort_values(x)):
                panel.plot(line[x], line.mae, **SOURCES[source])
                band = {"color": SOURCES[source]["color"], "alpha": 0.12, "linewidth": 0}
                panel.fill_between(line[x], line.ci_low, line.ci_high, **band)
        if chance:
            panel.axhline(chance, **CHANCE)
        panel.set(title=_label(model, tap, pooling), xlabel=label, ylabel=ERROR)
    axes[0].set_ylim(bottom=0)
    return add_legend(figure), axes


def error_by_angle(table: pd.DataFrame) -> Figure:
    figure, axes = _lines(table, "angle", "true angle (°)", None)
    for panel in axes:
        panel.set_xticks([angle for angle in (0, 90, 180, 270) if angle <= table.angle.max()])
    return figure


def learning_curve(table: pd.DataFrame, chance: float) -> Figure:
    figure, axes = _lines(table, "photos", "photos trained on", chance)
    for panel in axes:
        log_axis(panel, "x", errors=False)
        panel.set_xticks(sorted(table.photos.unique()))
    return figure


def reading_map(cells: pd.DataFrame) -> Figure:
    groups = list(cells.groupby(["model", "tap", "pooling"]))
    figure, axes = grid(2, len(groups), width=2.3, height=2.1)
    most = np.nanmax(np.abs(cells[["cos", "sin"]].to_numpy(float)))
    for column, (key, rows) in zip(axes.T, groups, strict=True):
        for panel, part in zip(column, ("cos", "sin"), strict=True):
            shares = rows.pivot(index="row", columns="column", values=part).to_numpy(float)
            shown = panel.imshow(shares, cmap="RdBu", vmin=-most, vmax=most)
            for y, x in np.argwhere(~np.isnan(shares)) if len(shares) <= 4 else ():
                colour = "white" if abs(shares[y, x]) > 0.6 * most else "black"
                panel.text(x, y, f"{shares[y, x]:.2f}", ha="center", va="center", color=colour)
            panel.set(title=f"{_label(*key)}: {part}", xticks=[], yticks=[])
            panel.spines[:].set(visible=True, color=GUIDE["color"])
    figure.colorbar(shown, ax=axes, label="share of the true value that the cell carries", shrink=0.8)
    return figure


def best_and_worst(best: Sequence[Sample], worst: Sequence[Sample]) -> Figure:
    figure, axes = grid(2, len(best), width=1.7, height=1.75)
    for row, samples, label in zip(axes, (best, worst), ("best", "worst"), strict=True):
        for panel, sample in zip(row, samples, strict=True):
            panel.imshow(sample.picture)
            panel.set_title(sample.caption, fontsize=7)
            panel.set(xticks=[], yticks=[], frame_on=False)
        row[0].set_ylabel(label)
    return figure
