"""Which results go into the tables: all that the study implies or, with `finished_only`, those that need no model."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from orientprobe.analyses import all_analyses
from orientprobe.analyses.base import Analysis
from orientprobe.config.taps import LANGUAGE_TAP
from orientprobe.core.errors import StudyError
from orientprobe.language_specs import Choose, OnTokens, Repair, Trace
from orientprobe.model_specs import Ask, Extract, Import, Join, Pixels, Steer
from orientprobe.specs import Cost, Place, Role, Spec
from orientprobe.study.jobs import Jobs
from orientprobe.summary import Case, Missing, Repaired, Summary

ROLES: tuple[Role, ...] = ("trained", "pixels", "untrained")
ROW_BYTES = {"tables": 120, "report": 20}  # held for each row of predictions.tsv: of one case, and of all


def summarise(jobs: Jobs, results: Path) -> Summary:
    def is_available(spec: Spec) -> bool:
        if not jobs.config.finished_only or (results / spec.path).exists():
            return True
        return isinstance(spec, Analysis) and all(needs_no_model(stored.key) for stored in spec.inputs)

    def needs_no_model(key: str) -> bool:
        if isinstance(spec := jobs.specs[key], Join):
            return all(needs_no_model(part.key) for part in spec.parts)
        return isinstance(spec, Pixels | Import) or (results / spec.path).exists()

    places = [place for place in jobs.sources if place.role != "untrained" and not place.turned_back]
    cases = [_case(jobs, place, is_available) for place in places]
    cases = [case for case in cases if "probe" in case.analyses or not case.model]
    if not any(case.model for case in cases):
        raise StudyError("finished_only: no model has finished a set yet. Run the study without it first.")
    included = {path for case in cases for path in case.paths}
    rows = [_predictions(jobs, place) for place in places if place.model]
    placed = [(place, spec) for (_, place), spec in jobs.at.items()]
    placed += [(place, spec) for place, specs in jobs.on_tokens.items() for spec in specs]
    named_adapters = [adapter.file.path for adapter in jobs.study.adapters.values()]
    return Summary(
        config=jobs.config,
        cases=cases,
        notes=jobs.study.notes,
        missing=[
            Missing(model=place.model, set=place.set, scale=place.scale, source=place.role, stage=spec.rule)
            for place, spec in placed
            if jobs.config.finished_only and place.model and _has_rows(spec) and spec.path not in included
        ],
        links={
            documented_name(spec): spec.path
            for _, spec in placed
            if isinstance(spec, Pixels | Extract | Join | Import | Ask | Repair)
        },
        files=sorted([*(spec.path for spec in jobs.specs.values()), *named_adapters]),
        cost=Cost(seconds=5 + sum(rows) / 50_000, memory_mb=1000 + max(rows) * ROW_BYTES["tables"] / 1e6),
        report_cost=Cost(seconds=5 + 2 * len(rows), threads=4, memory_mb=3000 + sum(rows) * ROW_BYTES["report"] / 1e6),
    )


def documented_name(spec: Spec) -> str:
    return spec.path.replace(f".{spec.key}.", ".")


def _has_rows(spec: Spec) -> bool:
    return isinstance(spec, Ask | Steer | OnTokens) or (isinstance(spec, Analysis) and bool(spec.tables))


def _case(jobs: Jobs, place: Place, is_available: Callable[[Spec], bool]) -> Case:
    def path(rule: str, at: Place) -> str | None:
        spec = jobs.at.get((rule, at)) or jobs.at.get((rule, at.but(turned_back=True)))
        return spec.path if spec and is_available(spec) else None

    analyses = {}
    for rule, analysis in all_analyses().items():
        if analysis.tables and analysis.about_sets == (place.role == "pixels") and path(rule, place):
            roles = ROLES if place.model else (place.role,)
            analyses[rule] = {role: found for role in roles if (found := path(rule, place.control(role)))}
    shards = (
        []
        if place.model
        else [spec.key for spec in jobs.specs.values() if isinstance(spec, Pixels) and spec.place == place]
    )
    answers, steering = path("ask", place), path("steer", place)
    on_tokens = [spec for spec in jobs.on_tokens.get(place, []) if is_available(spec) and "classify" in analyses]
    chosen = [spec for spec in on_tokens if isinstance(spec, Choose)]
    paths = {spec.path for spec in on_tokens}
    frames_seen, untested = 0, []
    if adapter := jobs.study.adapters.get(place.model):
        recipe, model = jobs.sources[place].recipe, jobs.config.models[place.model]
        frames_seen = (seen := adapter.has_seen(recipe)).sum()
        if steering or any(tap.startswith(LANGUAGE_TAP) for tap in model.taps):
            jobs.unseen_rows(place, np.arange(recipe.frames))
            untested = sorted(set(recipe.labels().photo[seen]))
    return Case(
        model=place.model,
        set=place.set,
        scale=place.scale,
        analyses=analyses,
        shards=shards,
        answers=answers,
        steering=steering,
        choices=[spec.path for spec in chosen if not spec.repair],
        traces=[spec.path for spec in on_tokens if isinstance(spec, Trace)],
        repairs=[Repaired(adapter=spec.repair, choices=spec.path) for spec in chosen if spec.repair in paths],
        frames_seen=frames_seen,
        untested_photos=untested,
    )


def _predictions(jobs: Jobs, place: Place) -> int:
    """At most this many rows of predictions.tsv: five sources for each tap, pooling and test frame."""
    source = jobs.sources[place]
    probe = source.protocol
    # As fractions of the frames. A width's arcs cover them at most once, and its ends again.
    arcs = sum(min(2, 8 * width / 180) for width in probe.arcs)
    tested = probe.test_size * probe.by_angle + (len(source.recipe.photos) > 1) + arcs
    return round(5 * max(len(source.shapes), 1) * len(probe.poolings) * tested * source.recipe.frames)
