"""Figures of choices, traces and repairs."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from orientprobe.report.style import CHANCE, COLOURS, GUIDE, SOURCES, add_legend, depth_of, grid, marks, panels

SCORE_TITLES = {
    "accuracy": "All options",
    "axis": "Axis: 0° or 180° against 90° or 270°",
    "flip": "Flip: 0° against 180°",
    "direction": "Direction: 90° against 270°",
}
READERS = {
    "no_image": "answer with no image",
    "answer": "answer",
    "pixels": "probe on raw pixels",
    "untrained": "probe on the untrained twin",
    "probe": "probe",
}
for _kind in ("projector", "llm", "layout"):
    READERS |= {
        _kind: f"{_kind} repair",
        f"{_kind}_shuffled_tokens": f"{_kind} repair, tokens shuffled",
        f"{_kind}_shuffled_labels": f"{_kind} repair, labels shuffled",
    }
READER_COLOURS = {
    "answer": COLOURS[1],
    "probe": COLOURS[0],
    **dict.fromkeys(("projector", "llm", "layout"), COLOURS[2]),
}
CONTROL_COLOUR = "#777777"
PLACES = {"": "image tokens", "question": "the question's tokens", "answer": "last position"}
PATCHED = {"image": "image tokens", "question": "the question's tokens", "last": "last position"}


def _present(rows: pd.DataFrame) -> dict[str, str]:
    return {score: title for score, title in SCORE_TITLES.items() if rows[score].notna().any()}


def _chance(rows: pd.DataFrame, score: str) -> float:
    return rows.chance.iloc[0] if score == "accuracy" else 0.5


def reader_scores(choices: pd.DataFrame) -> Figure:
    """One line a reader and question, with its 95% interval. Controls are grey."""
    rows = choices.sort_values("reader", key=lambda column: column.map(list(READERS).index), kind="stable")
    scores, several = _present(rows), rows.question.nunique() > 1
    figure, axes = grid(1, len(scores), width=2.6 + 1.2 / len(scores), height=0.7 + 0.24 * len(rows), sharey=True)
    for panel, (score, title) in zip(axes[0], scores.items(), strict=True):
        for y, row in enumerate(rows.to_dict("records")):
            colour = READER_COLOURS.get(row["reader"], CONTROL_COLOUR)
            panel.axhspan(y - 0.5, y + 0.5, color="#f2f2f2" if y % 2 else "white", zorder=0)
            panel.hlines(y, row[f"{score}_low"], row[f"{score}_high"], color=colour)
            panel.plot(row[score], y, "o", color=colour)
        panel.axvline(_chance(rows, score), **CHANCE)
        panel.set(title=title.replace(": ", "\n"), xlabel="share right", xlim=(0, 1.02), ylim=(len(rows) - 0.5, -0.5))
    labels = [
        READERS[row.reader] + (f": {row.question}" if several and pd.notna(row.question) else "")
        for row in rows.itertuples()
    ]
    axes[0, 0].set_yticks(range(len(rows)), labels)
    return add_legend(figure)


def confusion(cells: pd.DataFrame) -> Figure:
    groups = list(cells.groupby(["reader", "question"], dropna=False, sort=False))
    figure, axes = panels(len(groups), width=2.5, height=2.4)
    for panel, ((reader, question), rows) in zip(axes, groups, strict=True):
        shares = rows.pivot(index="angle", columns="chosen", values="share")
        panel.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (y, x), share in np.ndenumerate(shares.to_numpy()) if len(shares) <= 6 else ():
            panel.text(x, y, f"{share:.2f}", ha="center", va="center", color="white" if share > 0.6 else "black")
        every = 1 + len(shares) // 7
        panel.set_xticks(range(0, shares.shape[1], every), [f"{angle:g}" for angle in shares.columns[::every]])
        panel.set_yticks(range(0, len(shares), every), [f"{angle:g}" for angle in shares.index[::every]])
        title = READERS[reader] + ("" if pd.isna(question) else f": {question}")
        panel.set(title=title, xlabel="chosen (°)", ylabel="true (°)")
    return figure


def _band(panel: Any, x: Any, rows: pd.DataFrame, column: str, **style: Any) -> None:
    panel.plot(x, rows[column], **style)
    low, high = rows[f"{column}_low"].astype(float), rows[f"{column}_high"].astype(float)
    panel.fill_between(x, low, high, color=style["color"], alpha=0.12, linewidth=0)


def scores_by_depth(probes: pd.DataFrame) -> Figure:
    """The choosing probe at each tap. Averaged image tokens stand for what a reader of a bag could get."""
    depths, scores = sorted({depth_of(tap) for tap in probes.tap}), _present(probes)
    probes = probes.assign(x=[depths.index(depth_of(tap)) for tap in probes.tap]).sort_values("x")
    place = probes.tap.str.partition(".")[0].where(lambda part: part.isin(PLACES), "")
    lines = place.map(PLACES) + (", " + probes.pooling).where(place == "", "")
    figure, axes = grid(1, len(scores), width=2.9, height=2.8, sharey=True)
    names = [("vision {}", "encoder", "projector", "layer {}")[part].format(number) for part, number in depths]
    every = 1 + len(depths) // 9
    for panel, (score, title) in zip(axes[0], scores.items(), strict=True):
        for (label, line), mark in zip(probes.groupby(lines), marks(), strict=False):
            _band(panel, line.x, line, score, label=label, **mark)
        panel.axhline(_chance(probes, score), **CHANCE)
        panel.set(title=title.replace(": ", "\n"), ylim=(0, 1.02))
        panel.set_xticks(range(0, len(depths), every), names[::every], rotation=45, ha="right", rotation_mode="anchor")
    axes[0, 0].set_ylabel("share right, on held-out photos")
    return add_legend(figure)


def trace(rows: pd.DataFrame) -> Figure:
    """A row of panels for each contrast. Dotted lines are the controls."""
    contrasts = [each for each in rows.contrast.unique() if each != "all"] or ["all"]
    figure, axes = grid(len(contrasts), 2, width=4.6, height=2.7, sharey="col")
    for (patches, blocks), contrast in zip(axes, contrasts, strict=True):
        own = rows[rows.contrast == contrast]
        windows = own[(own.test == "block") & ((own.first_layer > 0) | (own.last_layer < own.last_layer.max()))]
        for panel, lines, whole in ((patches, own[own.test == "patch"], 2), (blocks, windows, 1)):
            for (tokens, line), mark in zip(lines.groupby("tokens"), marks(), strict=False):
                label = f"patch {PATCHED[tokens]}" if tokens in PATCHED else f"block {tokens.replace('>', ' → ')}"
                style = mark | ({} if whole == 2 else {"linestyle": "--", "markerfacecolor": "white"})
                _band(panel, line.first_layer, line, "effect", label=label, **style)
                panel.plot(line.first_layer, line.control, ":", color=mark["color"], linewidth=0.9)
            panel.axhline(0, **GUIDE)
            gone = {"color": SOURCES["shuffled"]["color"], "linestyle": "-.", "linewidth": 0.9}
            panel.axhline(-whole * own.evidence.iloc[0], label="the whole effect", **gone)
            panel.set_xticks(sorted(lines.first_layer.unique()))
        patches.set(title=f"{contrast}: patched from the opposite angle", xlabel="layer")
        patches.set_ylabel("change in log-odds of the right angle")
        blocks.set(title=f"{contrast}: attention blocked", xlabel="first layer of the window")
    return add_legend(figure)
