"""Figures of choices."""

from collections.abc import Mapping
from typing import Any, NamedTuple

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
from orientprobe.report.wording import shortened

SCORE_TITLES = {
    "accuracy": "All frames",
    "all_right": "Whole pairs",
    "direction": "90° or 270°",
    "flip": "0° or 180°",
    "axis": "Which axis",
}
MOST_CATEGORIES = 30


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


def _chances(rows: pd.DataFrame, score: str) -> pd.Series:
    return {"accuracy": rows.chance, "all_right": rows.all_right_chance}.get(score, pd.Series(0.5, rows.index))


def reader_scores(choices: pd.DataFrame, looks: Mapping[str, Look], most_scores: int = 4) -> Figure:
    """One line a reader and question, with its 95% interval. Controls are grey."""
    rows = choices.sort_values("reader", key=lambda column: column.map(list(looks).index), kind="stable")
    scores, several = (
        list(_present(rows).items())[:most_scores],
        max(rows.question.nunique(), rows.target.nunique()) > 1,
    )
    about = rows.question.fillna(rows.target if rows.target.nunique() > 1 else "") if several else [""] * len(rows)
    labels = [looks[reader].label + (name and f": {name}") for reader, name in zip(rows.reader, about, strict=True)]
    figure, axes = labelled_rows(labels, len(scores), 0.14)
    colours = [looks[reader].colour for reader in rows.reader]
    y = np.arange(len(rows))
    for panel, (score, title) in zip(axes, scores, strict=True):
        panel.hlines(y, rows[f"{score}_low"].astype(float), rows[f"{score}_high"].astype(float), color=colours)
        panel.scatter(rows[score], y, color=colours, zorder=3, clip_on=False)
        _share_axis(panel, title, _chances(rows, score))
    return add_legend(figure)


def _share_axis(panel: Any, title: str, chances: pd.Series) -> None:
    edges = np.arange(len(chances))[:, None] + [-0.5, 0.5]
    panel.plot(np.repeat(chances.to_numpy(float), 2), edges.ravel(), **CHANCE)
    panel.set(title=title, xlabel="share right", xlim=(0, 1))
    panel.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "", "0.5", "", "1"])


def by_category(choices: pd.DataFrame) -> Figure:
    """Of one question, for the largest categories."""
    answers = choices[choices.reader == "answer"].nlargest(MOST_CATEGORIES, "n").set_index("category").sort_index()
    blind = choices[choices.reader == "no_image"].set_index("category").reindex(answers.index)
    figure, (panel,) = labelled_rows([f"{name} ({count:,})" for name, count in answers.n.items()], 1, 0.16)
    y, (label, colour) = np.arange(len(answers)), READERS["answer"]
    panel.hlines(y, answers.accuracy_low.astype(float), answers.accuracy_high.astype(float), color=colour)
    panel.scatter(answers.accuracy, y, color=colour, label=label, zorder=3, clip_on=False)
    panel.scatter(blind.accuracy, y, color=CONTROL_COLOUR, marker="x", label=READERS["no_image"].label, clip_on=False)
    _share_axis(panel, "", answers.chance)
    return add_legend(figure)


def confusion(cells: pd.DataFrame) -> Figure:
    groups = list(cells.groupby(["reader", "question", "target"], dropna=False, sort=False))
    figure, axes = panels(len(groups), height=1.15)
    for panel, ((reader, question, target), rows) in zip(axes, groups, strict=True):
        is_turn = rows.angle.notna().all()
        true, chosen = ("angle", "chosen") if is_turn else ("true_class", "chosen_class")
        shares, unit = rows.pivot(index=true, columns=chosen, values="share"), " (°)" if is_turn else ""
        names = [[f"{each:g}" if is_turn else shortened(each, 7) for each in side] for side in shares.axes]
        panel.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (y, x), share in np.ndenumerate(shares.to_numpy()) if len(shares) <= 4 else ():
            panel.text(x, y, f"{share:.2f}", ha="center", va="center", color="white" if share > 0.6 else "black")
        every = 1 + (len(shares) - 1) // 4
        panel.set_xticks(range(0, shares.shape[1], every), names[1][::every])
        panel.set_yticks(range(0, len(shares), every), names[0][::every], rotation=0 if is_turn else 90, va="center")
        title = READERS[reader].label + (f": {question}" if pd.notna(question) else "" if is_turn else f": {target}")
        panel.set(title=fitted(title), xlabel=f"chosen{unit}", ylabel=f"true{unit}")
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
        panel.axhline(_chances(probes, score).iloc[0], **CHANCE)
        panel.set(title=title, ylabel="share right", ylim=(0, 1.02))
        panel.set_xticks(list(ticks), list(ticks.values()), rotation=45, ha="right", rotation_mode="anchor")
    return add_legend(figure)
