"""Is the angle spread thin, or stored many times over?"""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from orientprobe.config.study import Study
from orientprobe.report.contents import Contents
from orientprobe.report.parts import Section, StageReport, Wanted, each_model_on_a_set
from orientprobe.report.published import beside_published
from orientprobe.report.rows import Tables, unless_encoder
from orientprobe.report.style import SOURCES, add_legend, line_styles, log_axis, panels, plot_scores

ORDER_TITLES = {"weight": "Swapped by weight", "difference": "By difference", "random": "At random"}


def _plot(curves: pd.DataFrame, refits: pd.DataFrame) -> Figure:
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


def _features_needed(tables: Tables) -> pd.DataFrame:
    keys, needed = ["model", "set", "scale", "tap", "source"], tables["features_needed"]
    if needed.empty:
        return needed
    needed = needed.rename(columns={"share": "share of varying"})
    medians = needed.pivot_table(index=keys, columns="order", values=["needed", "share of varying"], aggfunc="median")
    medians["needed"] = medians["needed"].round().astype(int)
    medians.columns = [f"{measure}, {order}" for measure, order in medians.columns]
    refit = tables["refit"].query("order == 'random' and k == 300").set_index(keys).mae.rename("mae on 300 random")
    return needed.groupby(keys).features.first().to_frame().join(medians).join(refit).reset_index()


def sections(tables: Tables, config: Study) -> Iterator[Section]:
    yield Section(
        30,
        "substitution",
        "Substitution",
        "Is the angle spread thin, or stored many times over?",
        "Features are copied from an anchor frame into a target. At 1 the probe reads the target's angle, and at "
        "0 the anchor's. The controls are medians over targets, stretched to the model's number of features. If "
        "many must be swapped and yet a probe refitted on a few does well, the code is redundant, not diffuse. "
        "The table gives medians over targets: how many of all the features had to be swapped, in each of three "
        "orders, and what share that took of those features that vary between frames.",
        "substitution features_needed refit",
        [beside_published(_features_needed(tables), "needed", ["model"], config)],
    )


def figures(contents: Contents) -> Iterator[Wanted]:
    for subject in each_model_on_a_set(contents):
        for tap, curves in subject.rows("substitution").groupby("tap"):
            yield subject.figure(
                "substitution", tap, unless_encoder(tap), _plot, curves, subject.rows("refit", tap=tap)
            )


REPORT = StageReport(sections, figures)
