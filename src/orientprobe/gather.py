"""Walks a study's results, and yields the rows of every table."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from orientprobe.analyses import all_analyses, answers, pairs, steering
from orientprobe.analyses.base import PLACE, Row
from orientprobe.analyses.probe_tables import Probed
from orientprobe.probing.steering import Steered
from orientprobe.storage.answers import read_answers
from orientprobe.summary import Case, Summary

TABLES = {name: columns for analysis in all_analyses().values() for name, columns in analysis.tables.items()}
TABLES |= answers.TABLES | pairs.TABLES | steering.TABLES
TABLES |= {
    "provenance": f"{PLACE} source stage checkpoint revision dtype device quantize preprocessing versions decoding",
    "missing": f"{PLACE} source stage",
}


def study_rows(summary: Summary, results: Path) -> Iterator[Row]:
    for case in summary.cases:
        yield from _case_rows(case, results, summary.config.seed)
    for name, scale in dict.fromkeys((case.set, case.scale) for case in summary.cases if case.model):
        cases = [case for case in summary.cases if case.model and (case.set, case.scale) == (name, scale)]
        models = ((case.model, Probed.load(results / case.analyses["probe"]["trained"])) for case in cases)
        yield from pairs.pair_rows({"set": name, "scale": scale}, models)
    for missing in summary.missing:
        yield "missing", dict(missing)


def _case_rows(case: Case, results: Path, seed: int) -> Iterator[Row]:
    place = {"model": case.model, "set": case.set, "scale": case.scale}
    for rule, paths in case.analyses.items():
        analysis = all_analyses()[rule]
        found = {role: analysis.result.load(results / path) for role, path in paths.items()}
        yield from analysis.rows(place, found, seed)
    if case.answers:
        said = read_answers(results / case.answers)
        probed = Probed.load(results / case.analyses["probe"]["trained"])
        yield from answers.answer_rows(place, said, probed)
        yield _provenance_row(place, "ask", said[0].made_by)
    if case.steering:
        steered = Steered.load(results / case.steering)
        yield from steering.steering_rows(place, steered, seed)
        yield _provenance_row(place, "steer", steered.made_by)


def _provenance_row(place: Mapping[str, str], stage: str, made_by: Mapping[str, Any]) -> Row:
    texts = {
        key: json.dumps(value, sort_keys=True) if isinstance(value, dict) else value for key, value in made_by.items()
    }
    return "provenance", {**texts, **place, "stage": stage}
