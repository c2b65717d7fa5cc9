"""Does the probe follow the foreground or the background?"""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from orientprobe.config.study import Study
from orientprobe.report.contents import Contents
from orientprobe.report.parts import Finding, MainTable, Section, StageReport, Subject, Wanted
from orientprobe.report.published import beside_published
from orientprobe.report.rows import Tables, groups_of, short_tap, tap_label
from orientprobe.report.wording import error_cell
from orientprobe.stages.transfer.plots import transfer_matrix, transfer_predictions

FOLLOWS, THROWN_OFF = 22.5, 45  # degrees of error against the foreground's angle


def sections(tables: Tables, config: Study) -> Iterator[Section]:
    yield Section(
        40,
        "background",
        "Background",
        "Does the probe follow the foreground or the background?",
        "A probe from one set, tested on another at angles that it did not train on. The paper scores against "
        "the label θ (mae), where even a perfect reader of the foreground gets 90° once the background turns. Go "
        "by mae_foreground; chance is 90° on a full circle. mae_period forgives turns that leave the pattern "
        "unchanged.",
        "transfer transfer_predictions",
        [beside_published(tables["transfer"].drop(columns="source"), "transfer", ["model", "train", "test"], config)],
        "The background study: name pairs of sets under 'transfer'.",
    )


def figures(contents: Contents) -> Iterator[Wanted]:
    for (model, tap, scale), pairs in groups_of(contents.tables["transfer"], ["model", "tap", "scale"]):
        for names in _linked_sets(pairs):
            first = min(map(contents.set_in_paths, names))
            name = f"matrix@{contents.model_in_paths(model)}@{tap}@{first}@{scale}"
            title = f"{tap_label(model, tap)}, scale {scale}: trained on each row's set, and tested on each column's"
            draw = partial(transfer_matrix, pairs[pairs.train.isin(names)])
            yield Wanted("background", name, title, draw, [model], sorted(names))
    for (train, scale), rows in groups_of(contents.tables["transfer_predictions"], ["train", "scale"]):
        yield Subject(contents, train, scale).figure(
            "background", "", "its probe on other sets", transfer_predictions, rows
        )


def _linked_sets(pairs: pd.DataFrame) -> list[set[str]]:
    """Sets that pairs join, directly or not. One matrix for all would be mostly empty."""
    groups: list[set[str]] = []
    for pair in map(set, zip(pairs.train, pairs.test, strict=True)):
        joined = pair.union(*(group for group in groups if group & pair))
        groups = [*(group for group in groups if not group & pair), joined]
    return sorted(groups, key=min)


def findings(tables: Tables, tests: int) -> Iterator[Finding]:
    condition = dict(zip(tables["sets"].set, tables["sets"].condition, strict=True))
    pairs = tables["transfer"]
    turned = pairs[(pairs.train.map(condition) == "fg") & (pairs.test.map(condition) != "fg")]
    if len(turned := turned.dropna(subset="mae_foreground")):
        error, pixels = turned.mae_foreground.median(), turned.mae_foreground_pixels.dropna()
        control = f" Raw pixels score {pixels.median():.1f}°." if len(pixels) else ""
        own = pairs[(pairs.train == pairs.test) & pairs.train.isin(turned.train)].mae.median()
        if error < FOLLOWS:
            conclusion = "mostly follows the foreground"
        elif own >= FOLLOWS:
            conclusion = f"cannot tell what the background does, since it is off by {own:.0f}° on its own set too"
        else:
            conclusion = "is thrown off by it" if error > THROWN_OFF else "is partly thrown off by it"
        yield Finding(
            50,
            "background",
            (
                "When a background that stood still in training turns, the probe is off by "
                f"{turned.mae.median():.0f}° against the label θ, as the paper scores it, and by {error:.1f}° "
                f"against the foreground's true angle (medians of {len(turned)} pairs). So it {conclusion}.{control}"
            ),
            list(turned.model.unique()),
            sorted({*turned.train, *turned.test}),
        )


def main_tables(tables: Tables) -> Iterator[MainTable]:
    rows = [
        {key: row[key] for key in ("model", "scale", "train", "test")}
        | {"tap": short_tap(row["tap"]), "against the label (°)": error_cell(row["mae"])}
        | {"against the foreground (°)": error_cell(row["mae_foreground"])}
        for row in tables["transfer"].to_dict("records")
    ]
    yield MainTable(40, "transfer", rows)


REPORT = StageReport(sections, figures, findings=findings, main_tables=main_tables)
