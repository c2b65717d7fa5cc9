"""What all figures share. The colours are Okabe and Ito's, and each comes with its own marker."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from orientprobe.config import NUMBERED_TAP, main_pooling, main_taps
from orientprobe.storage.tables import read_table

Tables = Mapping[str, pd.DataFrame]
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
SOURCES: dict[str, dict[str, Any]] = {
    "trained": {"color": COLOURS[0], "marker": "o", "label": "trained model", "zorder": 3},
    "untrained": {"color": COLOURS[1], "marker": "s", "label": "untrained twin"},
    "pixels": {"color": COLOURS[2], "marker": "^", "label": "raw pixels"},
    "nearest": {"color": COLOURS[3], "marker": "D", "label": "nearest frame"},
    "shuffled": {"color": "#777777", "marker": "x", "label": "shuffled labels"},
}
CHANCE = {"color": "black", "linestyle": ":", "linewidth": 1, "label": "chance"}
GUIDE = {"color": "#999999", "linewidth": 0.8, "zorder": 0}
ERROR = "mean absolute error (°)"
SMALLEST_ERROR = 0.01  # a log axis cannot show zero
SETTINGS = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.markersize": 4,
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "orientprobe",
    "text.parse_math": False,
}


def read_tables(folder: Path, names: Iterable[str]) -> Tables:
    """Of the predictions, which can run to many millions, only the trained models' on the paper's split."""
    tables = {name: read_table(folder / f"{name}.tsv") for name in names if name != "predictions"}
    most = None if (tables["probes"].split == "random").any() else 1
    chunks = read_table(folder / "predictions.tsv", chunksize=200_000, nrows=most)
    return tables | {
        "predictions": pd.concat(each.query("source == 'trained' and split == 'random'") for each in chunks)
    }


def where(table: pd.DataFrame, **values: str) -> pd.DataFrame:
    for column, value in values.items():
        table = table[table[column] == value]
    return table


def marks() -> Iterator[dict[str, str]]:
    return (
        {"color": colour, "marker": marker} for colour, marker in zip(cycle(COLOURS), cycle("os^DvP"), strict=False)
    )


def grid(rows: int, columns: int, width: float = 3.1, height: float = 2.6, **shared: Any) -> tuple[Figure, np.ndarray]:
    figure = Figure((max(width * columns, 5.2), height * rows + 0.4), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def panels(count: int, columns: int = 4, **options: Any) -> tuple[Figure, list[Any]]:
    figure, axes = grid(-(-count // columns), min(count, columns), **options)
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def add_legend(figure: Figure) -> Figure:
    handles = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    columns = min(len(handles), int(figure.get_figwidth() / (0.65 + 0.065 * max(map(len, handles), default=0))))
    figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=max(columns, 1))
    return figure


def log_axis(axes: Any, which: str, errors: bool = True) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())
    if errors:  # whole decades, so that there are always two labels
        low = getattr(axes.dataLim, f"{which}min")
        axes.set(**{f"{which}lim": (0.8 * 10 ** np.floor(np.log10(np.clip(low, SMALLEST_ERROR, 10))), 220)})


def plot_scores(axes: Any, scores: pd.DataFrame, x: str, chance: bool = True) -> None:
    """Error against a column, one line a source."""
    for source, style in SOURCES.items():
        if len(line := scores[scores.source == source].sort_values(x)):
            axes.plot(line[x], line.mae.clip(SMALLEST_ERROR), **style)
    if chance:
        line = scores[scores.source == "trained"].sort_values(x)
        axes.plot(line[x], line.chance.clip(SMALLEST_ERROR), **CHANCE)
    axes.set_ylabel(ERROR)
    log_axis(axes, "y")


def main_rows(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of each model's main taps, with each set's main pooling."""
    rows = main_tap_rows(table)
    if "pooling" not in rows or rows.empty:
        return rows
    return rows[rows.pooling == rows.set.map(rows.groupby("set").pooling.unique().map(main_pooling))]


def main_tap_rows(table: pd.DataFrame) -> pd.DataFrame:
    taps = {(model, tap) for model, found in table.groupby("model").tap.unique().items() for tap in main_taps(found)}
    return table[pd.MultiIndex.from_frame(table[["model", "tap"]]).isin(list(taps))] if taps else table


def sound_rows(table: pd.DataFrame, sets: pd.DataFrame) -> pd.DataFrame:
    """Without sets whose identical frames carry different labels, unless those are all there is."""
    ambiguous = sets[sets.ambiguous_frames > 0]
    unsound = pd.MultiIndex.from_frame(table[["set", "scale"]]).isin(
        list(zip(ambiguous.set, ambiguous.scale, strict=True))
    )
    return table if unsound.all() else table[~unsound]


def depth_of(tap: str) -> tuple[int, int]:
    """Sorts taps from the pixels on. Taps at the text share their layer's depth."""
    part, _, number = (tap if NUMBERED_TAP.fullmatch(tap) or tap == "projector" else "encoder").partition(".")
    return {"vision": 0, "encoder": 1, "projector": 2, "llm": 3, "question": 3, "answer": 3}[part], int(number or 0)


def swept_rows(probes: pd.DataFrame) -> pd.DataFrame:
    """The rows of models that are tapped at several depths, in order of depth."""
    rows = probes[probes.tap.str.fullmatch(r"encoder|projector|(vision|llm|question|answer)\.\d+")]
    rows = rows[rows.groupby("model").tap.transform("nunique") > 1]
    return in_order_of_depth(rows)


def in_order_of_depth(rows: pd.DataFrame) -> pd.DataFrame:
    order = sorted(
        rows.tap.unique(), key=lambda tap: (tap.startswith("answer"), tap.startswith("question"), depth_of(tap))
    )
    keys = ["model", "set", "scale", "tap"]
    return rows.sort_values(keys, key=lambda column: column.map(order.index) if column.name == "tap" else column)


def inner_arcs(probes: pd.DataFrame) -> list[str]:
    return sorted({split for split in probes.split if split.startswith("arc")}, key=lambda split: float(split[3:]))


def tap_label(model: str, tap: str) -> str:
    return model if tap == "encoder" else f"{model}, {short_tap(tap)}"


def short_tap(tap: str) -> str:
    return ".".join(tap.split(".")[-2:])


def set_label(name: str, scale: str) -> str:
    return name if float(scale) == 1 else f"{name}, scale {scale}"
