"""Walks a study's results, and yields the rows of every table."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from orientprobe.analyses import all_analyses, answers, choice_tables, pairs, repair_tables, steering, trace_tables
from orientprobe.analyses.base import PLACE, Row
from orientprobe.analyses.probe_tables import Probed
from orientprobe.analyses.readers import Classified, Reader, answer_readers, probe_readers, repair_name, repair_readers
from orientprobe.core.progress import counted
from orientprobe.probing.steering import Steered
from orientprobe.specs import Role
from orientprobe.storage.adapters import AdapterFacts, read_adapter
from orientprobe.storage.answers import read_answers
from orientprobe.storage.choices import Chosen, Traced
from orientprobe.summary import Case, Summary

TABLES = {name: columns for analysis in all_analyses().values() for name, columns in analysis.tables.items()}
TABLES |= answers.TABLES | pairs.TABLES | steering.TABLES | repair_tables.TABLES | trace_tables.TABLES
TABLES |= {
    "provenance": f"{PLACE} source stage checkpoint revision dtype device quantize preprocessing versions decoding "
    "adapter fine_tune",
    "missing": f"{PLACE} source stage",
    "seen_by_adapter": f"{PLACE} n",
}


def study_rows(summary: Summary, results: Path) -> Iterator[Row]:
    for case in counted(summary.cases, "sets of results", len(summary.cases)):
        yield from _case_rows(case, results, summary.config.seed)
    for name, scale in dict.fromkeys((case.set, case.scale) for case in summary.cases if case.model):
        cases = [case for case in summary.cases if case.model and (case.set, case.scale) == (name, scale)]
        untested = sorted({photo for case in cases for photo in case.untested_photos})
        paths = {case.model: results / case.analyses["probe"]["trained"] for case in cases}
        models = ((model, Probed.load(path).without(untested)) for model, path in paths.items())
        yield from pairs.pair_rows({"set": name, "scale": scale}, models)
    for missing in summary.missing:
        yield "missing", dict(missing)


def _case_rows(case: Case, results: Path, seed: int) -> Iterator[Row]:
    place = {"model": case.model, "set": case.set, "scale": case.scale}
    found: dict[str, dict[Role, Any]] = {}
    for rule, paths in case.analyses.items():
        analysis = all_analyses()[rule]
        found[rule] = {role: analysis.result.load(results / path) for role, path in paths.items()}
        if rule == "probe":
            found[rule] = {role: each.without(case.untested_photos) for role, each in found[rule].items()}
        yield from analysis.rows(place, found[rule], seed)
    if case.frames_seen:
        yield "seen_by_adapter", {**place, "n": case.frames_seen}
    if "classify" in found:
        yield from _choice_rows(place, case, found["classify"], results)
    if case.answers:
        said = read_answers(results / case.answers)
        yield from answers.answer_rows(place, said, found["probe"]["trained"])
        yield _provenance_row(place, "ask", said[0].made_by)
    if case.steering:
        steered = Steered.load(results / case.steering)
        steered.pairs = [pair for pair in steered.pairs if pair.photo not in case.untested_photos]
        if steered.pairs:
            yield from steering.steering_rows(place, steered, seed)
        yield _provenance_row(place, "steer", steered.made_by)


def _choice_rows(
    place: Mapping[str, str], case: Case, found: Mapping[Role, Classified], results: Path
) -> Iterator[Row]:
    labels, readers, repaired = found["trained"], list[Reader](), list[Reader]()
    for chosen in (Chosen.load(results / path) for path in case.choices):
        readers += answer_readers(chosen, labels.angle)
        yield from choice_tables.frame_rows({**place, "reader": "answer"}, chosen, labels)
        yield _provenance_row(place, "choose", chosen.made_by)
    readers += probe_readers(found)
    runs: dict[str, list[tuple[AdapterFacts, Chosen]]] = {}
    for each in case.repairs:
        facts = read_adapter(results / each.adapter)[0]
        chosen = Chosen.load(results / each.choices)
        runs.setdefault(repair_name(facts), []).append((facts, chosen))
        yield from choice_tables.frame_rows({**place, "reader": repair_name(facts), "seed": facts.seed}, chosen, labels)
        yield _provenance_row(place, "repair", facts.made_by)
    for seeds in runs.values():
        repaired += repair_readers(seeds, labels.angle)
        yield from repair_tables.repair_rows(place, seeds, labels)
    if readers:
        yield from choice_tables.Comparison(place, "all", readers, labels).rows()
    if repaired:
        beside = [reader for reader in readers if reader.is_main]
        yield from choice_tables.Comparison(place, "repair_test", beside + repaired, labels).rows()
    for traced in (Traced.load(results / path) for path in case.traces):
        yield from trace_tables.trace_rows(place, traced, labels)
        yield _provenance_row(place, "trace", traced.made_by)


def _provenance_row(place: Mapping[str, str], stage: str, made_by: Mapping[str, Any]) -> Row:
    texts = {
        key: json.dumps(value, sort_keys=True) if isinstance(value, dict) else value for key, value in made_by.items()
    }
    return "provenance", {**texts, **place, "stage": stage}
