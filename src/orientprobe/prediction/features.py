"""The features of new frames, made as the study made its own."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

from orientprobe.checkpoints.setup import Setup
from orientprobe.core.errors import StudyError
from orientprobe.core.hardware import gpu_generation
from orientprobe.core.specs import key_in
from orientprobe.stages.extract.spec import Extract
from orientprobe.stages.join import Join
from orientprobe.stimuli.frames import Frames
from orientprobe.stimuli.recipe import Recipe
from orientprobe.study.migrations import load_any_spec


def extraction_of(results: Path, embeddings: Path) -> Extract:
    """The job that made this file, or its first shard."""
    spec = load_any_spec(results, key_in(embeddings.name))
    spec = load_any_spec(results, spec.parts[0].key) if isinstance(spec, Join) else spec
    if not isinstance(spec, Extract):
        raise StudyError(
            "These features were made elsewhere, so there is no model to run. Use orientprobe.fit_probe on them."
        )
    if spec.setup.images == 2:
        raise StudyError(
            f"{spec.place.model} has 'images: 2', so its probe needs each picture's upright original beside it. "
            "Run the study with 'images: 1'."
        )
    return spec


def _on_this_machine(setup: Setup) -> Setup:
    """The study may have run on a cluster."""
    folder = Path(setup.folder)
    if not folder.is_dir():
        fix = (
            "Put it back" if setup.local_files else f"Run 'hf download {setup.checkpoint} --revision {setup.revision}'"
        )
        raise StudyError(f"The study read its model from {folder}, which is gone. {fix}, then run 'snakemake'.")
    return setup.but(device="cpu" if gpu_generation() is None else setup.device)


def extract_like(spec: Extract, recipe: Recipe, tap: str, pooling: str, path: Path) -> None:
    setup = _on_this_machine(spec.setup)
    from orientprobe.models.runner import Runner  # only now, so that every refusal is quick
    from orientprobe.stages.extract.run import extract

    stored = pooling if pooling in spec.poolings else "flat"  # of which the mean is taken when it is read
    with redirect_stdout(sys.stderr):
        extract(Runner.load(setup), Frames(recipe), [tap], path, "", spec.batch_size, [stored])
