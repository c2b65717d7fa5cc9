"""Stores what shuffling, patching and blocking do to a model's answer."""

from pathlib import Path

from orientprobe.analyses.base import open_stored
from orientprobe.job import run_job
from orientprobe.language_specs import Trace
from orientprobe.models.runner import Runner
from orientprobe.models.stored_tokens import StoredTokens
from orientprobe.models.trace import trace


def main(spec: Trace, results: Path) -> None:
    assert spec.recipe.size
    runner = Runner.load(spec.setup)
    with open_stored(spec.tokens, results) as embeddings:
        trace(StoredTokens(runner, embeddings, spec.recipe.size), spec, results / spec.path)


if __name__ == "__main__":
    run_job(main, Trace)
