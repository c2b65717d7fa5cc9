"""What a report is made from, with models and sets under their display names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from orientprobe.config.study import Study
from orientprobe.gather import TABLES
from orientprobe.report.rows import Tables, main_rows
from orientprobe.stimuli.recipe import Recipe
from orientprobe.storage.tables import read_table
from orientprobe.summary import Summary

MODEL_COLUMNS, SET_COLUMNS = ("model", "other_model"), ("set", "train", "test")
MOST_POINTS = 4000  # of one probe's predictions in a figure
NOT_SHOWN = ("choice_frames", "harm_answers")


@dataclass(frozen=True)
class Contents:
    config: Study
    tables: Tables
    recipes: Mapping[tuple[str, str], Recipe]  # by the set's display name and the scale
    notes: Sequence[str]

    @classmethod
    def of(cls, summary: Summary, results: Path) -> "Contents":
        config = summary.config
        tables = read_tables(results / "tables", set(TABLES) - set(NOT_SHOWN))
        sets = [(case.set, case.scale) for case in summary.cases if not case.model]
        recipes = {(_shown(config.sets)[name], scale): summary.recipe(results, name, scale) for name, scale in sets}
        shown = {name: with_display_names(table, config) for name, table in tables.items()}
        return cls(config, shown, recipes, summary.notes)

    def model_in_paths(self, shown: str) -> str:
        return next((name for name, each in _shown(self.config.models).items() if each == shown), shown)

    def set_in_paths(self, shown: str) -> str:
        return next(name for name, each in _shown(self.config.sets).items() if each == shown)


def _shown(entries: Mapping) -> dict[str, str]:
    return {name: entry.display_name or name for name, entry in entries.items()}


def with_display_names(table: pd.DataFrame, config: Study) -> pd.DataFrame:
    names = dict.fromkeys(MODEL_COLUMNS, _shown(config.models)) | dict.fromkeys(SET_COLUMNS, _shown(config.sets))
    if "train" not in table:  # a trace's `test` is no set
        del names["test"]
    changed = {column: shown for column, shown in names.items() if column in table and list(shown) != [*shown.values()]}
    return table.assign(**{column: table[column].map(shown).fillna(table[column]) for column, shown in changed.items()})


def read_tables(folder: Path, names: Iterable[str]) -> Tables:
    # An earlier release's tables can lack a column.
    tables = {
        name: read_table(folder / f"{name}.tsv").reindex(columns=TABLES[name].split())
        for name in names
        if name != "predictions"
    }
    return tables | {"predictions": _shown_predictions(folder / "predictions.tsv", tables["probes"])}


def _shown_predictions(path: Path, probes: pd.DataFrame) -> pd.DataFrame:
    """Of many millions, only the main trained probes', and of a large set only some."""
    keys = ["model", "set", "scale", "tap", "pooling", "source", "split"]
    shown = main_rows(probes).query("source == 'trained' and split in ('photo', 'random')")[[*keys, "n_test"]]
    parts, random = [], np.random.default_rng(0)
    for chunk in read_table(path, chunksize=200_000, usecols=[*keys, "angle", "error"]):
        rows = chunk[chunk.source == "trained"].merge(shown, on=keys)
        parts.append(rows[random.random(len(rows)) < MOST_POINTS / rows.n_test])
    return pd.concat(parts)
