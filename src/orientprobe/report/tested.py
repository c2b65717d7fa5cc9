"""What a study tested, in the few lines that open its report."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orientprobe.report.contents import Contents
from orientprobe.report.rows import Tables, where
from orientprobe.report.wording import listed
from orientprobe.storage.tables import as_written

MOST_NAMES = 10  # in one line
FRAMES = {
    "whole": "of the whole photo, turned",
    "in_place": "of an object that turns on a still background",
    "blended": "of a round patch on a background, either of which may turn",
    "frames": "that were already turned",
    "items": "as they are",
    "mirrored": "as they are and mirrored",
    "placed": "with the photo on the left or on the right",
    "related": "with the photo to the left or the right of another",
    "sized": "with a larger and a smaller copy of the photo",
}


class Line(NamedTuple):
    name: str
    text: str
    models: Sequence[str] = ()
    sets: Sequence[str] = ()
    section: str = ""  # that has the rest


def _some(names: Sequence[str]) -> str:
    return listed([*names[: MOST_NAMES - 1], f"{len(names) - MOST_NAMES + 1} more"] if names[MOST_NAMES:] else names)


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}" + ("" if count == 1 else "s")


def _models(tables: Tables) -> Iterator[Line]:
    for model, rows in tables["provenance"].groupby("model", sort=False):
        origin = next(iter(rows.checkpoint.dropna()), "features that were made elsewhere")
        yield Line(model, f"{origin}. It saw {_some(list(rows.set.unique()))}.", [model])


def _sets(contents: Contents) -> Iterator[Line]:
    tables = contents.tables
    for name, rows in tables["sets"].sort_values("photos", ascending=False, kind="stable").groupby("set", sort=False):
        row, targets = rows.iloc[0], where(tables["probes"], set=name).target.dropna().unique()
        kind = contents.config.sets[contents.set_in_paths(name)].kind
        text = f"{_counted(row.photos, 'photo')}, in {_counted(row.frames, 'frame')} {FRAMES[kind]}"
        text += f", at each of {len(rows)} scales." if len(rows) > 1 else "."
        labels = f" Its label{'s are' if len(targets) > 1 else ' is'} {_some(list(targets))}." if len(targets) else ""
        yield Line(name, text + labels, sets=[name])


def _prompts(tables: Tables) -> Iterator[Line]:
    prompts = tables["prompts"]
    asked = prompts[(prompts.stage != "extract") & (prompts.order.fillna(0) == 0)]
    for prompt, rows in asked[asked["item"].isna()].groupby("prompt", sort=False):
        name = next(iter(rows.question.dropna()), "Open question")
        yield Line(name, f"“{as_written(prompt)}”", list(rows.model.unique()), list(rows.set.unique()))
    for name, rows in asked[asked["item"].notna()].groupby("set", sort=False):
        text = f"each picture has its own question, such as “{as_written(rows.prompt.iloc[0])}”"
        yield Line(name, text, list(rows.model.unique()), [name], "prompts")


def what_was_tested(contents: Contents) -> dict[str, list[Line]]:
    """By heading."""
    tables = contents.tables
    lines = {"Models": list(_models(tables)), "Sets": list(_sets(contents)), "Questions": list(_prompts(tables))}
    return {heading: each for heading, each in lines.items() if each}
