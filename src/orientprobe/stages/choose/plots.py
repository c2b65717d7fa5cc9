"""Figures of choices."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from orientprobe.report.rows import depth_of
from orientprobe.report.style import (
    CHANCE,
    COLOURS,
    CONTROL_COLOUR,
    add_legend,
    depth_ticks,
    fitted,
    labelled_rows,
    line_styles,
    panels,
    plot_with_band,
)

SCORE_TITLES = {"accuracy": "All angles", "direction": "90° or 270°", "flip": "0° or 180°", "axis": "Which axis"}


class Look(NamedTuple):
    label: str
    colour: str = CONTROL_COLOUR


READERS = {
    "no_image": Look("no image"),
    "answer": Look("answer", COLOURS[1]),
    "pixels": Look("probe on pixels"),
    "untrained": Look("probe on the twin"),
    "probe": Look("probe", COLOURS[0]),
}
PLACES = {"": "image tokens", "question": "the question's tokens", "answer": "last position"}


def _present(rows: pd.DataFrame) -> dict[str, str]:
    return {score: title for score, title in SCORE_TITLES.items() if rows[score].notna().any()}


def _chance(rows: pd.DataFrame, score: str) -> float:
    return rows.chance.iloc[0] if score == "accuracy" else 0.5


def reader_scores(choices: pd.DataFrame, looks: Mapping[str, Look], most_scores: int = 4) -> Figure:
    """One line a reader and question, with its 95% interval. Controls are grey."""
    rows = choices.sort_values("reader", key=lambda column: column.map(list(looks).index), kind="stable")
    scores, several = list(_present(rows).items())[:most_scores], rows.question.nunique() > 1
    labels = [
        looks[row.reader].label + (f": {row.question}" if several and pd.notna(row.question) else "")
        for row in rows.itertuples()
    ]
    figure, axes = labelled_rows(labels, len(scores), 0.14)
    colours = [looks[reader].colour for reader in rows.reader]
    y = np.arange(len(rows))
    for panel, (score, title) in zip(axes, scores, strict=True):
        panel.hlines(y, rows[f"{score}_low"].astype(float), rows[f"{score}_high"].astype(float), color=colours)
        panel.scatter(rows[score], y, color=colours, zorder=3, clip_on=False)
        panel.axvline(_chance(rows, score), **CHANCE)
        panel.set(title=title, xlabel="share right", xlim=(0, 1))
        panel.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "", "0.5", "", "1"])
    return add_legend(figure)


def confusion(cells: pd.DataFrame) -> Figure:
    groups = list(cells.groupby(["reader", "question"], dropna=False, sort=False))
    figure, axes = panels(len(groups), height=1.15)
    for panel, ((reader, question), rows) in zip(axes, groups, strict=True):
        shares = rows.pivot(index="angle", columns="chosen", values="share")
        panel.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (y, x), share in np.ndenumerate(shares.to_numpy()) if len(shares) <= 4 else ():
            panel.text(x, y, f"{share:.2f}", ha="center", va="center", color="white" if share > 0.6 else "black")
        every = 1 + (len(shares) - 1) // 4
        panel.set_xticks(range(0, shares.shape[1], every), [f"{angle:g}" for angle in shares.columns[::every]])
        panel.set_yticks(range(0, len(shares), every), [f"{angle:g}" for angle in shares.index[::every]])
        title = READERS[reader].label + ("" if pd.isna(question) else f": {question}")
        panel.set(title=fitted(title), xlabel="chosen (°)", ylabel="true (°)")
    return figure


def scores_by_depth(probes: pd.DataFrame) -> Figure:
    """The choosing probe at each tap. Averaged image tokens stand for what a reader of a bag could get."""
    depths, scores = sorted({depth_of(tap) for tap in probes.tap}), _present(probes)
    probes = probes.assign(x=[depths.index(depth_of(tap)) for tap in probes.tap]).sort_values("x")
    place = probes.tap.str.partition(".")[0].where(lambda part: part.isin(PLACES), "")
    lines = place.map(PLACES) + (", " + probes.pooling).where(place == "", "")
    (figure, axes) = panels(len(scores), height=1, below=0.4)
    ticks = depth_ticks(depths, most=7)
    for panel, (score, title) in zip(axes, scores.items(), strict=True):
        for (label, line), mark in zip(probes.groupby(lines), line_styles(), strict=False):
            plot_with_band(panel, line.x, line, score, label=label, **mark)
        panel.axhline(_chance(probes, score), **CHANCE)
        panel.set(title=title, ylabel="share right", ylim=(0, 1.02))
        panel.set_xticks(list(ticks), list(ticks.values()), rotation=45, ha="right", rotation_mode="anchor")
    return add_legend(figure)
