"""Tells Snakemake of each job's inputs, in such a way that starting a finished job again costs nothing.

Snakemake starts one again after a kill or an edited rule. That job must ask for no GPU, and must not have a deleted
input made again.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from orientprobe.core.files import make_link
from orientprobe.core.specs import Cost, Spec
from orientprobe.jobs.analysis import Analysis
from orientprobe.jobs.costs import shares_a_submission
from orientprobe.jobs.plan import Plan


def settled(plan: Plan, results: Path) -> dict[str, Spec]:
    """The plan's specs by key, each with its inputs and with what it will really take."""
    by_path = {spec.path: spec for spec in plan.specs.values()}
    finished = {path for path, spec in by_path.items() if spec.is_stored and (results / spec.store_path).exists()}

    def is_at_hand(path: str) -> bool:
        if by_path[path].is_stored:
            return path in finished
        needs = by_path[path].needs
        return all(map(is_at_hand, needs)) if needs else (results / path).exists()

    specs: dict[str, Spec] = {}
    first_with: dict[str, str] = {}
    for key, spec in plan.specs.items():
        # A joined file outlives a shard that is deleted, so Snakemake must be told of the shards too. Finished ones
        # stay, or it would see other inputs than at the first run, and make the tables and the report again.
        shards = (shard for path in plan.needs[key] if not by_path[path].is_stored for shard in by_path[path].needs)
        needs, cost = [*plan.needs[key], *shards], spec.cost
        if spec.is_model_work and first_with.setdefault(spec.store_key, spec.path) != spec.path:
            needs, cost = [first_with[spec.store_key]], Cost()  # a second name for the same work
        if spec.path in finished:
            needs, cost = list(filter(is_at_hand, needs)), Cost()
        # Behind an analysis with a submission of its own, a job could end up in a group that this one waits for.
        earlier = [specs[by_path[path].key] for path in needs if isinstance(by_path[path], Analysis)]
        is_short = shares_a_submission(cost) and all(each.cost.is_short for each in earlier)
        specs[key] = spec.with_unkeyed(waits_for=needs, cost=cost.model_copy(update={"is_short": is_short}))
    return specs


def behind(paths: Iterable[str], specs: Iterable[Spec], results: Path) -> list[str]:
    """These files and all that lead to them, but for deleted ones that no job needs.

    The tables take them all. Snakemake passes over every job after one that it starts again, even one whose output is
    missing, unless an input that is not ancient() leads there.
    """
    inputs = {spec.path: spec.waits_for for spec in specs}
    exists = cache(lambda path: (results / path).exists())
    found, unvisited = set[str](), list(paths)
    while unvisited:
        if (path := unvisited.pop()) not in found:
            found.add(path)
            unvisited += [each for each in inputs[path] if exists(each) or not exists(path)]
    return sorted(found)


def link_stored_files(specs: Iterable[Spec], results: Path) -> None:
    """So that a renamed model or set needs no job to find its files."""
    for spec in specs:
        output, stored = results / spec.path, results / spec.store_path
        if spec.is_stored and stored.exists() and not output.exists():
            make_link(output, stored)
