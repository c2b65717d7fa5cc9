"""The main results as small tables: for the top of the page, and as booktabs LaTeX."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from orientprobe.core.files import write_text
from orientprobe.report.parts import MainTable
from orientprobe.report.rows import in_order_of_scale

_COMMANDS = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "°": r"$^\circ$"}
_COMMANDS |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_COMMANDS |= {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
NAMES = (
    "model",
    "set",
    "scale",
    "tap",
    "pooling",
    "reader",
    "question",
    "train",
    "test",
    "target",
    "measure",
    "category",
)


def shown_table(rows: list[dict[str, str]]) -> pd.DataFrame:
    """Without the columns that say nothing."""
    table = in_order_of_scale(pd.DataFrame(rows)).fillna("")
    usual = {"scale": "1", "tap": "encoder"}
    return table.drop(columns=[key for key in table if table[key].isin(["", usual.get(key)]).all()])


def booktabs(table: pd.DataFrame) -> str:
    def line(cells: list[str]) -> str:
        return (
            " & ".join(re.sub(".", lambda symbol: _COMMANDS.get(symbol[0], symbol[0]), cell) for cell in cells) + r" \\"
        )

    alignment = "".join("l" if name in NAMES else "r" for name in table)
    lines = [r"% Needs \usepackage{booktabs}. Brackets hold 95% intervals.", rf"\begin{{tabular}}{{{alignment}}}"]
    lines += [r"\toprule", line(list(table)), r"\midrule", *map(line, table.to_numpy().tolist()), r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def write_latex(tables: Iterable[MainTable], folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for table in tables:
        write_text(folder / f"{table.name}.tex", booktabs(shown_table(table.rows)))
