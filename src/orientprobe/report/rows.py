"""Which rows of the tables the report shows, and what it calls them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from orientprobe.config.taps import NUMBERED_TAP, main_pooling, main_taps

Tables = Mapping[str, pd.DataFrame]


def where(table: pd.DataFrame, **values: str) -> pd.DataFrame:
    for column, value in values.items():
        table = table[table[column] == value]
    return table


def filled(table: pd.DataFrame, **texts: str) -> pd.DataFrame:
    """With these texts in those columns' empty cells."""
    return table.assign(**{name: table[name].astype(object).fillna(text) for name, text in texts.items()})


def strongest_split(table: pd.DataFrame) -> pd.DataFrame:
    """Each set's rows on held-out photos or, if it has none, on the paper's split."""
    has_photos = table.set.isin(table.set[table.split == "photo"])
    return table[(table.split == "photo") | ((table.split == "random") & ~has_photos)]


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


def in_order_of_scale(table: pd.DataFrame) -> pd.DataFrame:
    """Scales are text, which would sort as 1, 16, 4. The columns before `scale` keep their order."""
    if "scale" not in table or table.scale.nunique() < 2:
        return table
    before = list(table.columns[: table.columns.get_loc("scale")])
    block = table.groupby(before, sort=False, dropna=False).ngroup() if before else np.zeros(len(table))
    return table.iloc[np.lexsort((table.scale.astype(float), block))]


def groups_of(table: pd.DataFrame, keys: list[str]) -> list[tuple[tuple, pd.DataFrame]]:
    """In order of the keys, with scales by their number."""
    return sorted(
        table.groupby(keys),
        key=lambda group: [float(each) if key == "scale" else each for key, each in zip(keys, group[0], strict=True)],
    )


def inner_arcs(probes: pd.DataFrame) -> list[str]:
    return sorted({split for split in probes.split if split.startswith("arc")}, key=lambda split: float(split[3:]))


def tap_label(model: str, tap: str) -> str:
    return model if tap == "encoder" else f"{model}, {short_tap(tap)}"


def tap_in_words(tap: str) -> str:
    part, _, number = tap.partition(".")
    places = {"llm": "the image's tokens", "question": "the question's tokens", "answer": "the last position"}
    if not NUMBERED_TAP.fullmatch(tap):
        return f"the {tap}" if tap in ("encoder", "projector") else tap
    return f"the encoder's block {number}" if part == "vision" else f"{places[part]} in language layer {number}"


def unless_encoder(tap: str) -> str:
    return "" if tap == "encoder" else tap


def short_tap(tap: str) -> str:
    return ".".join(tap.split(".")[-2:])


def set_label(name: str, scale: str) -> str:
    return name if float(scale) == 1 else f"{name}, scale {scale}"


def set_size(tables: Tables, name: str, column: str = "photos") -> int:
    return int(where(tables["sets"], set=name)[column].iloc[0])


SPLIT_TITLES = {"photo": "Held-out photos", "random": "The paper's split"}
