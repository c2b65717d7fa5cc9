"""Gathers every stage's rows into the study's tables."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

from orientprobe.core.progress import counted
from orientprobe.jobs.case import PLACE, Case, CaseResults, Row
from orientprobe.stages import all_tables
from orientprobe.study.summary import Summary

TABLE_COLUMNS = {name: columns for stage in all_tables() for name, columns in stage.columns.items()} | {
    "provenance": f"{PLACE} source stage checkpoint revision dtype device quantize preprocessing versions decoding "
    "adapter fine_tune",
    "prompts": f"{PLACE} stage question item order prompt system_prompt",
    "missing": f"{PLACE} source stage",
}


def study_rows(summary: Summary, results: Path) -> Iterator[Row]:
    stages, by_set = all_tables(), dict[tuple[str, str], list[Case]]()
    for case in counted(summary.cases, "sets of results", len(summary.cases)):
        found = CaseResults(case, results, summary.config.seed)
        for stage in stages:
            yield from stage.rows(found)
        if case.model:
            by_set.setdefault((case.set, case.scale), []).append(case)
    for cases, stage in product(by_set.values(), stages):
        yield from stage.rows_across_models(cases, results)
    for missing in summary.missing:
        yield "missing", dict(missing)
