"""The page's sections on choices, repairs and traces."""

from collections.abc import Iterator

import pandas as pd

from orientprobe.report.choice_findings import share
from orientprobe.report.rows import Tables, in_order_of_depth, where
from orientprobe.report.section import Section


def _with_intervals(table: pd.DataFrame) -> pd.DataFrame:
    """Each score and its bounds in one cell."""
    for score in [name.removesuffix("_low") for name in table if name.endswith("_low") and name != "ci_low"]:
        cells = [None if pd.isna(row[score]) else share(row, score) for row in table.to_dict("records")]
        table = table.assign(**{score: cells}).drop(columns=[f"{score}_low", f"{score}_high"])
    return table


def _probes_by_depth(choices: pd.DataFrame) -> pd.DataFrame:
    """After each model's answers and controls."""
    is_swept = choices.reader.isin(["probe", "untrained"])
    ordered = pd.concat([choices[~is_swept], in_order_of_depth(choices[is_swept])])
    return ordered.sort_values(["model", "set", "scale"], kind="stable")


def choice_sections(tables: Tables) -> Iterator[Section]:
    def on(frames: str, name: str) -> pd.DataFrame:
        return _with_intervals(where(tables[name], frames=frames).drop(columns="frames"))

    yield Section(
        "choices",
        "Choices",
        "Can the model pick the angle that a probe reads?",
        "Shares of right choices, with 95% intervals over photos. The model's choice is the option that it finds "
        "likeliest, and 'said' is the one in its greedy answer. Yes/no questions get an AUC, for which chance is 0.5. "
        "The last table has paired tests, whose verdicts are corrected for their number.",
        "choices yes_no choice_pairs choice_angles confusion choice_frames",
        [_probes_by_depth(on("all", "choices")), on("all", "yes_no"), on("all", "choice_pairs")],
        "Multiple choice: list sets under a model's 'choose'.",
    )
    yield Section(
        "repairs",
        "Repairs",
        "What repairs the answer?",
        "Every reader is scored on the photos that no repair saw. A repair's row is the mean over its seeds, and its "
        "interval includes their spread. Harm is the share of answers to unrelated questions that change, and their "
        "divergence in nats a token, beside what showing another photo does.",
        "choices yes_no harm choice_pairs repair_seeds training harm_answers",
        [on("repair_test", "choices"), _with_intervals(tables["harm"]), on("repair_test", "choice_pairs")],
        "Repairs: list them under a model's 'repairs'.",
    )
    yield Section(
        "trace",
        "Trace",
        "How does the angle reach the answer?",
        "The evidence is the log-odds of a frame's angle over the opposite one, and an effect is the change in it. "
        "A patch's control comes from another photo at the same angle, and a block's cuts as many links at random. "
        "In the figures, controls are dotted.",
        "trace",
        [_with_intervals(tables["trace"])],
        "Tracing: list sets under a model's 'trace'.",
    )
