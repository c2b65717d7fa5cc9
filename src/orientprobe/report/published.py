"""The paper's own figures, to set beside ours."""

from importlib.resources import files

import pandas as pd

from orientprobe.config.study import Study
from orientprobe.report.contents import with_display_names


def beside_published(table: pd.DataFrame, name: str, keys: list[str], config: Study) -> pd.DataFrame:
    """With the paper's figures as further columns, matched by the names in config/paper.yaml."""
    if not config.compare_with_paper or table.empty:
        return table
    with (files("orientprobe.report") / "published.tsv").open() as file:
        figures = pd.read_csv(file, sep="\t", dtype=str).query("table == @name")
    figures = with_display_names(figures.assign(train=figures.set, answer=figures.test), config).pivot(
        index=keys, columns="measure", values="value"
    )
    merged = table.merge(figures.add_prefix("published ").reset_index(), on=keys, how="left")
    columns = list(table)
    for measure in figures:  # each beside ours
        ours = next(index for index, name in enumerate(columns) if name.partition(",")[0] == measure)
        columns.insert(ours + 1, f"published {measure}")
    return merged[columns].sort_values(f"published {figures.columns[0]}", key=pd.isna, kind="stable")
