"""Stores what a model, or a repair of it, answers to closed questions."""

from pathlib import Path

from orientprobe.analyses.base import open_stored
from orientprobe.job import run_job
from orientprobe.language_specs import Choose
from orientprobe.models.adapters import load_adapter
from orientprobe.models.choose import choose
from orientprobe.models.runner import Runner
from orientprobe.models.stored_tokens import StoredTokens


def main(spec: Choose, results: Path) -> None:
    assert spec.recipe.size
    runner = Runner.load(spec.setup)
    if spec.repair:
        load_adapter(runner, results / spec.repair)
    with open_stored(spec.tokens, results) as embeddings:
        choose(StoredTokens(runner, embeddings, spec.recipe.size), spec, results / spec.path)


if __name__ == "__main__":
    run_job(main, Choose)
