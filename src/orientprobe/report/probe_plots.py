"""Figures of the stimuli and of the probes' scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from orientprobe.config import main_pooling
from orientprobe.report.samples import some_frames
from orientprobe.report.style import (
    CHANCE,
    COLOURS,
    ERROR,
    GUIDE,
    SMALLEST_ERROR,
    SOURCES,
    add_legend,
    depth_of,
    grid,
    inner_arcs,
    log_axis,
    panels,
    plot_scores,
    tap_label,
)
from orientprobe.stimuli.recipe import Recipe

TEXT_POSITIONS: dict[str, tuple[dict[str, Any], str]] = {
    "question": ({"linestyle": ":", "markersize": 2}, ", the question's tokens"),
    "answer": ({"linestyle": "--", "markerfacecolor": "white"}, ", last position"),
}


def overview(probes: pd.DataFrame) -> Figure:
    """One mark a set and source, for each kind of split."""
    arcs = inner_arcs(probes)
    titles = {"photo": "Held-out photos", "random": "The paper's split"}
    titles |= {split: f"Held-out arcs of {split[3:]}°" for split in arcs[-1:]}
    titles = {split: title for split, title in titles.items() if split in set(probes.split)}
    rows = list(probes.groupby(["model", "tap"]))
    figure, axes = grid(1, len(titles), width=4, height=0.8 + 0.6 * len(rows), sharey=True)
    for panel, (split, title) in zip(axes[0], titles.items(), strict=True):
        for row, (_, scores) in enumerate(rows):
            panel.axhspan(row - 0.5, row + 0.5, color="#f2f2f2" if row % 2 else "white", zorder=0)
            for offset, (source, style) in zip(np.linspace(-0.32, 0.32, len(SOURCES)), SOURCES.items(), strict=True):
                if len(errors := scores.mae[(scores.split == split) & (scores.source == source)]):
                    panel.plot(
                        errors.clip(SMALLEST_ERROR), [row + offset] * len(errors), linestyle="", alpha=0.8, **style
                    )
        panel.set(title=title, xlabel=ERROR, ylim=(len(rows) - 0.5, -0.5))
        panel.set_yticks(range(len(rows)), [tap_label(*key) for key, _ in rows])
        panel.axvline(probes.chance[probes.split == split].median(), **CHANCE)
        panel.set_xlim(left=0) if split == "photo" else log_axis(panel, "x")
    return add_legend(figure)


def collage(recipe: Recipe) -> Figure:
    samples = some_frames(recipe)
    height, width, _ = samples[0].picture.shape
    figure, axes = panels(len(samples), columns=6, width=1.6, height=1.6 * height / width + 0.15)
    for panel, sample in zip(axes, samples, strict=True):
        panel.imshow(sample.picture)
        panel.set_title(sample.caption, pad=2)
        panel.set_axis_off()
    return figure


def predicted_against_true(predictions: pd.DataFrame) -> Figure:
    groups = list(predictions.groupby(["model", "tap"]))
    columns = min(len(groups), 4)
    figure, axes = grid(2 * -(-len(groups) // columns), columns, height=2.2)
    unused = set(axes.flat)
    for index, (key, rows) in enumerate(groups):
        top, bottom = axes[2 * (index // columns) :, index % columns][:2]
        unused -= {top, bottom}
        top.axline((rows.angle.min(),) * 2, slope=1, **GUIDE)
        top.plot(rows.angle, rows.angle + rows.error, "o", color=COLOURS[0], markersize=3)
        top.set(title=f"{tap_label(*key)}: {rows.error.abs().mean():.2f}°", ylabel="predicted (°)")
        bottom.axhline(0, **GUIDE)
        bottom.plot(rows.angle, rows.error, "o", color=COLOURS[0], markersize=3)
        bottom.set(xlabel="true angle (°)", ylabel="error (°)")
    for panel in unused:
        panel.remove()
    return figure


def error_distribution(predictions: pd.DataFrame) -> Figure:
    groups = list(predictions.groupby(["model", "tap"]))
    figure, axes = grid(len(groups), 4, width=2.6, height=2.1)
    for (histogram, qq, pp, box), (key, rows) in zip(axes, groups, strict=True):
        errors = np.sort(rows.error)
        fitted, ranks = (stats.norm(errors.mean(), errors.std() or 1), (np.arange(len(errors)) + 0.5) / len(errors))
        histogram.hist(errors, bins="sturges", density=True, color=COLOURS[5], edgecolor="white")
        curve = fitted.ppf(np.linspace(0.002, 0.998, 200))
        histogram.plot(curve, fitted.pdf(curve), color="black")
        histogram.set(title=tap_label(*key), xlabel="error (°)", ylabel="density")
        for panel, x, y in ((qq, fitted.ppf(ranks), errors), (pp, ranks, fitted.cdf(errors))):
            panel.plot(x, y, "o", color=COLOURS[0], markersize=3)
            panel.axline((x[0], x[0]), slope=1, **GUIDE)
        qq.set(title="Q-Q", xlabel="normal quantile (°)", ylabel="error (°)")
        pp.set(title="P-P", xlabel="observed probability", ylabel="normal probability")
        box.boxplot(errors, widths=0.4, medianprops={"color": COLOURS[1]})
        box.set(title="Box", ylabel="error (°)", xticks=[])
    return figure


def _error_against(probes: pd.DataFrame, x: str, label: str, ticks: dict[float, str]) -> Figure:
    groups = list(probes.groupby(["model", "tap"]))
    figure, axes = panels(len(groups))
    for panel, (key, scores) in zip(axes, groups, strict=True):
        plot_scores(panel, scores, x)
        panel.set(title=tap_label(*key), xlabel=label, xticks=list(ticks), xticklabels=list(ticks.values()))
    return add_legend(figure)


def error_against_arc(probes: pd.DataFrame) -> Figure:
    inner = probes[probes.split.str.match("random|arc")]
    inner = inner.assign(width=inner.split.replace("random", "arc0").str[3:].astype(float))
    ticks = {width: f"{width:g}" if width else "0" for width in inner.width.unique()}
    return _error_against(inner, "width", "held-out arc (°); 0 is the paper's split", ticks)


def error_against_scale(probes: pd.DataFrame) -> Figure:
    scaled = probes.assign(halvings=np.log2(probes.scale.astype(float)))
    return _error_against(
        scaled,
        "halvings",
        "scale (divides the patch's diameter)",
        dict(zip(scaled.halvings, scaled.scale, strict=True)),
    )


def error_against_depth(probes: pd.DataFrame, answers: pd.DataFrame) -> Figure:
    """From the pixels, through each tap, to what the model says."""
    depths = sorted({depth_of(tap) for tap in probes.tap})
    probes = probes.assign(x=[1 + depths.index(depth_of(tap)) for tap in probes.tap])
    present = set(zip(probes.split, probes.pooling, strict=True))
    views = [("random", main_pooling(set(probes.pooling)), "The paper's split")]
    views += [("photo", pooling, f"Held-out photos, {pooling}") for pooling in sorted(set(probes.pooling))]
    views = [view for view in views if view[:2] in present]
    figure, axes = grid(len(views), 1, width=9.5, height=2.7, sharex=True)
    gap = max(1, len(depths) // 16)  # keeps the end labels clear of their neighbours
    for panel, (split, pooling, title) in zip(axes[:, 0], views, strict=True):
        scores = probes[(probes.split == split) & (probes.pooling == pooling)]
        for source in ("trained", "untrained"):
            rows, style = scores[scores.source == source].sort_values("x"), SOURCES[source]
            positions = rows.tap.str.partition(".")[0].where(rows.tap.str.startswith(tuple(TEXT_POSITIONS)), "")
            for position, line in rows.groupby(positions):
                extra, label = TEXT_POSITIONS.get(position, ({}, ""))
                label = style["label"] + label
                panel.plot(line.x, line.mae.clip(SMALLEST_ERROR), **style | extra | {"label": label})
                if source == "trained" and split == "photo" and not extra:
                    panel.fill_between(line.x, line.ci_low, line.ci_high, color=style["color"], alpha=0.12, linewidth=0)
        pixels = max(scores.mae[scores.source == "pixels"].iloc[0], SMALLEST_ERROR)
        panel.plot(1 - gap, pixels, linestyle="", **SOURCES["pixels"])
        panel.axhline(pixels, color=SOURCES["pixels"]["color"], linewidth=0.7)
        for source in ("nearest", "shuffled"):
            line = scores[scores.source == source].groupby("x").mae.mean().clip(SMALLEST_ERROR)
            panel.plot(line.index, line, **SOURCES[source] | {"marker": "", "linewidth": 0.9})
        panel.axhline(scores.chance.iloc[0], **CHANCE)
        for column, marker, label in (("mae", "*", "stated answer"), ("likelihood_mae", "P", "likeliest answer")):
            if answers[column].notna().any():
                panel.plot(len(depths) + gap, answers[column].iloc[0], marker, color="black", markersize=7, label=label)
        for index in range(1, len(depths)):
            if (depths[index - 1][0] < 2) != (depths[index][0] < 2):
                panel.axvline(index + 0.5, **GUIDE)
        panel.set(title=title, ylabel=ERROR)
        log_axis(panel, "y") if split == "random" else panel.set_ylim(bottom=0)
    ticks = {1 - gap: "pixels"} | _depth_ticks(depths) | ({len(depths) + gap: "answer"} if len(answers) else {})
    axes[-1, 0].set_xticks(list(ticks), list(ticks.values()), rotation=45, ha="right", rotation_mode="anchor")
    return add_legend(figure)


def _depth_ticks(depths: Sequence[tuple[int, int]]) -> dict[int, str]:
    every = 1 + len(depths) // 24
    names = ("vision {}", "encoder", "projector", "llm {}")
    return {
        x: names[part].format(number)
        for x, (part, number) in enumerate(depths, start=1)
        if number % every == (every - 1) * (part == 3)
    }
