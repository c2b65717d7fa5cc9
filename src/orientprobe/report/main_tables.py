"""The main results as small tables: for the top of the page, and as booktabs LaTeX."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from orientprobe.core.files import write_text
from orientprobe.report.choice_findings import share
from orientprobe.report.choice_plots import READERS
from orientprobe.report.probe_findings import cases_on
from orientprobe.report.rows import Tables, main_choices, short_tap

_COMMANDS = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "°": r"$^\circ$"}
_COMMANDS |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_COMMANDS |= {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
NAMES = ("model", "set", "scale", "tap", "pooling", "reader", "question", "train", "test")


def _number(value: float) -> str:
    return "" if pd.isna(value) else f"{value:.{2 if value < 10 else 1}f}"


def main_tables(tables: Tables) -> Iterator[tuple[str, pd.DataFrame]]:
    """By name, strongest evidence first, with text in every cell."""
    found: dict[str, list[dict[str, str]]] = {}
    for frames, name in (("repair_test", "repairs"), ("all", "choices")):
        for _, rows in tables["choices"][tables["choices"].frames == frames].groupby(["model", "set", "scale"]):
            for row in main_choices(rows).to_dict("records"):
                scores = {
                    score: share(row, score) for score in ("accuracy", "flip", "direction") if pd.notna(row[score])
                }
                names = {key: row[key] for key in ("model", "set", "scale", "question")}
                found.setdefault(name, []).append(
                    names | {"reader": READERS[row["reader"]], "frames": str(row["n"])} | scores
                )
    for split, name in (("photo", "held_out_photos"), ("random", "papers_split")):
        for row in cases_on(tables, split).sort_values(["set", "model"], kind="stable").to_dict("records"):
            interval = "" if pd.isna(row["ci_low"]) else f" ({_number(row['ci_low'])} to {_number(row['ci_high'])})"
            names = {key: row[key] for key in ("model", "set", "scale", "pooling")} | {"tap": short_tap(row["tap"])}
            controls = {f"{key} (°)": _number(row[key]) for key in ("untrained", "pixels", "chance")}
            found.setdefault(name, []).append(names | {"error (°)": _number(row["mae"]) + interval} | controls)
    for row in tables["answers"].to_dict("records"):
        counts = {"asked": str(row["n"]), "with an angle": str(row["n_angle"]), "unclear": str(row["n_unclear"])}
        errors = {
            "error (°)": _number(row["paired_mae"]),
            "probe, same frames (°)": _number(row["probe_mae"]) if row["n_paired"] else "",
        }
        found.setdefault("answers", []).append({key: row[key] for key in ("model", "set", "scale")} | counts | errors)
    for row in tables["transfer"].to_dict("records"):
        names = {key: row[key] for key in ("model", "scale", "train", "test")} | {"tap": short_tap(row["tap"])}
        errors = {
            "against the label (°)": _number(row["mae"]),
            "against the foreground (°)": _number(row["mae_foreground"]),
        }
        found.setdefault("transfer", []).append(names | errors)
    for name, rows in found.items():
        table = pd.DataFrame(rows).fillna("")
        plain = [
            key for key, usual in (("scale", "1"), ("tap", "encoder")) if key in table and (table[key] == usual).all()
        ]
        yield name, table.drop(columns=[*plain, *(key for key in table if (table[key] == "").all())])


def booktabs(table: pd.DataFrame) -> str:
    def line(cells: list[str]) -> str:
        return (
            " & ".join(re.sub(".", lambda symbol: _COMMANDS.get(symbol[0], symbol[0]), cell) for cell in cells) + r" \\"
        )

    alignment = "".join("l" if name in NAMES else "r" for name in table)
    lines = [r"% Needs \usepackage{booktabs}. Brackets hold 95% intervals.", rf"\begin{{tabular}}{{{alignment}}}"]
    lines += [r"\toprule", line(list(table)), r"\midrule", *map(line, table.to_numpy().tolist()), r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def write_latex(tables: Tables, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for name, table in main_tables(tables):
        write_text(folder / f"{name}.tex", booktabs(table))
