"""What all figures share. Each is as wide as a paper's column, and each of its colours has its own marker.

Margins are fixed, since finding them from the text would take most of the time.
"""

import math
import textwrap
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator

# Okabe and Ito's.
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
ERROR = "mean error (°)"
CONTROL_COLOUR = "#777777"
SMALLEST_ERROR = 0.01  # a log axis cannot show zero
COLUMN = 3.4  # inches, like all lengths here
LETTER, LINE = 0.052, 0.12
SETTINGS = {
    "font.size": 6.5,
    "axes.titlesize": 6.5,
    "axes.titley": 1.0,
    "axes.titlepad": 3,
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.markersize": 3,
    "lines.linewidth": 1,
    "legend.frameon": False,
    "legend.handlelength": 1.6,
    "legend.columnspacing": 1,
    "legend.borderaxespad": 0,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "orientprobe",
    "text.parse_math": False,
} | {f"{axis}tick.major.{name}": value for axis in "xy" for name, value in (("size", 2), ("pad", 1.5), ("width", 0.5))}


def line_styles() -> Iterator[dict[str, str]]:
    return (
        {"color": colour, "marker": marker} for colour, marker in zip(cycle(COLOURS), cycle("os^DvP"), strict=False)
    )


def panels(
    count: int,
    columns: int = 2,
    height: float = 1.1,
    left: float = 0.42,
    below: float = 0.32,
    above: float = 0.2,
    gap: float | None = None,
) -> tuple[Figure, list[Any]]:
    """Each panel is `height` high, and has these margins. `gap` takes the place of `left` between columns."""
    columns, right = min(count, columns), 0.1
    rows, gap = math.ceil(count / columns), left + right if gap is None else gap
    width = (COLUMN - left - right - gap * (columns - 1)) / columns
    figure = Figure((COLUMN, total := rows * (above + height + below)))
    axes = []
    for row, column in (divmod(index, columns) for index in range(count)):
        x, y = left + column * (width + gap), total - (row + 1) * (above + height + below) + below
        axes.append(panel := figure.add_axes((x / COLUMN, y / total, width / COLUMN, height / total)))
        panel.xaxis.set_label_coords(0.5, (LINE + 0.03 - below) / height)
        panel.yaxis.set_label_coords((LINE + 0.01 - left) / width, 0.5)
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    return figure, axes


def fitted(text: str, inches: float = 1.35) -> str:
    """In at most two lines of this width."""
    return "\n".join(textwrap.wrap(text, round(inches / LETTER), max_lines=2, placeholder="…"))


def _inches(line: str) -> float:
    return text_to_path.get_text_width_height_descent(line, FontProperties(), ismath=False)[0] / 72


def labelled_rows(labels: Sequence[str], count: int, row_height: float, **margins: Any) -> tuple[Figure, list[Any]]:
    """Panels that share striped rows, whose labels stand on the left. Row i lies at y = i."""
    labels = [fitted(label, 1.5) for label in labels]
    lines = [line for label in labels for line in label.splitlines()]
    height = len(labels) * max(row_height, 0.21 if len(lines) > len(labels) else 0)
    left, columns = 0.1 + max(map(_inches, lines)), margins.get("columns", 2)
    figure, axes = panels(count, height=max(height, 0.4), left=left, gap=0.16, **margins)
    for index, panel in enumerate(axes):
        panel.barh(
            range(1, len(labels), 2), 1, height=1, color="#f2f2f2", zorder=0, transform=panel.get_yaxis_transform()
        )
        panel.set_yticks(*([range(len(labels)), labels] if index % columns == 0 else [[]]))
        panel.set_ylim(len(labels) - 0.5, -0.5)
    return figure, axes


def add_legend(figure: Figure) -> Figure:
    """In a new strip at the bottom."""
    handles = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if not handles:
        return figure
    columns = max(1, min(len(handles), int(COLUMN / (0.25 + 0.92 * LETTER * max(map(len, handles))))))
    old, strip = figure.get_figheight(), 0.06 + 0.135 * math.ceil(len(handles) / columns)
    for axes in figure.axes:
        x, y, width, height = axes.get_position(original=True).bounds
        axes.set_position((x, (y * old + strip) / (old + strip), width, height * old / (old + strip)))
    figure.set_figheight(old + strip)
    figure.legend(handles.values(), handles.keys(), loc="lower center", ncols=columns)
    return figure


class _AngleTicks(Locator):
    def __call__(self) -> list[float]:
        assert self.axis is not None
        low, high = sorted(self.axis.get_view_interval())
        step = next((step for step in (1, 5, 15, 30, 45, 90) if high - low <= 4.7 * step), 180)
        return list(range(math.ceil(low / step) * step, math.floor(high) + 1, step))


def angle_ticks(axis: Any) -> None:
    axis.set_major_locator(_AngleTicks())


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


def depth_ticks(depths: Sequence[tuple[int, int]], start: int = 0, most: int = 12) -> dict[int, str]:
    names = [("vision {}", "encoder", "projector", "layer {}")[part].format(number) for part, number in depths]
    return dict(list(enumerate(names, start))[:: 1 + (len(depths) - 1) // most])


def plot_with_band(panel: Any, x: Any, rows: pd.DataFrame, column: str, **style: Any) -> None:
    panel.plot(x, rows[column], **style)
    low, high = rows[f"{column}_low"].astype(float), rows[f"{column}_high"].astype(float)
    panel.fill_between(x, low, high, color=style["color"], alpha=0.15, linewidth=0)
