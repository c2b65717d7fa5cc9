"""Writing tables a part at a time, and reading them, so that text stays text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from orientprobe.core.files import atomic

TEXT = ["model", "set", "scale", "tap", "photo", "train", "test", "answer", "checkpoint", "revision"]
TEXT += ["group", "other_model", "other_tap", "question", "other_question", "against", "trained_on"]
NAMES = ["category", "item", "true_class", "chosen_class"]
SENTENCES = ["text", "prompt", "system_prompt", "before", "after"]
SENTENCES += ["option", "right_option", "likeliest_option", "said_option"]
TEXT += NAMES + SENTENCES
LABELS = {"target", "label", "predicted"}  # numbers for some targets, and text for others
_FORMULA = r"^(?=\s*[=+@]|\s*-(?!\d+(\.\d+)?$))"
BUFFERED_ROWS = 50_000


def _length(row: Mapping[str, Any]) -> int:
    return max((len(value) for value in row.values() if isinstance(value, np.ndarray)), default=1)


def _extend(columns: Mapping[str, list[Any]], row: Mapping[str, Any], start: int, length: int) -> None:
    for name, column in columns.items():
        value = row.get(name)
        column.extend(value[start : start + length].tolist() if isinstance(value, np.ndarray) else [value] * length)


def _label_cell(value: Any) -> str:
    return re.sub(_FORMULA, "'", value) if isinstance(value, str) else f"{value:.7g}"


def as_written(cell: str) -> str:
    """Without the apostrophe that keeps it from a spreadsheet."""
    return cell[1:] if cell.startswith("'") and re.match(_FORMULA, cell[1:]) else cell


def as_tsv(table: pd.DataFrame) -> str:
    """Of labels, and of names."""
    return table.map(_label_cell).rename(columns=_label_cell).to_csv(sep="\t", index=False)


class _Table:
    def __init__(self, file: TextIO, columns: Sequence[str]) -> None:
        self.file, self.rows = file, 0
        self.waiting: dict[str, list[Any]] = {name: [] for name in columns}
        file.write("\t".join(columns) + "\n")

    def add(self, row: Mapping[str, Any]) -> None:
        count = _length(row)
        for start in range(0, count, BUFFERED_ROWS):
            length = min(BUFFERED_ROWS, count - start)
            _extend(self.waiting, row, start, length)
            self.rows += length
            if self.rows >= BUFFERED_ROWS:
                self.flush()

    def flush(self) -> None:
        table = pd.DataFrame(self.waiting)
        # A leading apostrophe stops a spreadsheet from running a file name or an answer as a formula.
        for name in LABELS.intersection(table):
            if not pd.api.types.is_numeric_dtype(table[name]):
                table[name] = table[name].map({each: _label_cell(each) for each in table[name].dropna().unique()})
        for name in {"photo", "group", "checkpoint", *NAMES, *SENTENCES}.intersection(table) if self.rows else ():
            table[name] = table[name].astype(object).str.replace(_FORMULA, "'", regex=True)
            if name in SENTENCES:
                table[name] = table[name].str.replace(r"\s+", " ", regex=True)
        table.to_csv(self.file, sep="\t", index=False, header=False, float_format="%.7g")
        self.waiting, self.rows = {name: [] for name in self.waiting}, 0


def write_tables(folder: Path, columns: Mapping[str, str], rows: Iterable[tuple[str, Mapping[str, Any]]]) -> None:
    """Each row comes with its table's name. Where its values are arrays, it stands for as many rows."""
    with ExitStack() as files:
        tables = {}
        for name, names in columns.items():
            partial = files.enter_context(atomic(folder / f"{name}.tsv"))
            tables[name] = _Table(files.enter_context(partial.open("w", encoding="utf-8", newline="")), names.split())
        for name, row in rows:
            tables[name].add(row)
        for table in tables.values():
            table.flush()


def data_frames(columns: Mapping[str, str], rows: Iterable[tuple[str, Mapping[str, Any]]]) -> dict[str, pd.DataFrame]:
    """The same tables in memory, and with their text as it is. Rows of other tables are passed over."""
    found: dict[str, list[Mapping[str, Any]]] = {name: [] for name in columns}
    for name, row in rows:
        if name in found:
            found[name].append(row)
    return {name: _data_frame(columns[name].split(), own) for name, own in found.items()}


def _data_frame(names: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    lengths = list(map(_length, rows))
    return pd.DataFrame({name: _column([row.get(name) for row in rows], lengths) for name in names}, copy=False)


def _column(values: list[Any], lengths: list[int]) -> Any:
    """Never a Python object for each cell, which for many predictions would take longer than the probe."""
    if all(value is None for value in values):
        return np.full(sum(lengths), np.nan)
    if not any(isinstance(value, np.ndarray) for value in values):
        return pd.Series(values).array.repeat(lengths)
    parts = [
        np.broadcast_to(np.nan if each is None else each, count) for each, count in zip(values, lengths, strict=True)
    ]
    if any(part.dtype.kind not in "iuf" for part in parts):
        return pd.Series(np.concatenate(parts, dtype=object)).infer_objects().array
    return np.concatenate(parts, dtype=float if any(part.dtype.kind == "f" for part in parts) else int)


def read_table(path: Path | str, **options: Any) -> pd.DataFrame:
    # A set may be named NA or 007. Only in substitution is a `target` an angle.
    text = TEXT if Path(path).stem.startswith("substitution") else [*TEXT, "target"]
    return pd.read_csv(path, sep="\t", dtype=dict.fromkeys(text, str), keep_default_na=False, na_values=[""], **options)
