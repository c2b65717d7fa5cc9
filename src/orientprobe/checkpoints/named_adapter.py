"""The adapter that a config names for a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orientprobe.checkpoints.checkpoint import Checkpoint
from orientprobe.checkpoints.facts import UNKNOWN
from orientprobe.checkpoints.setup import AdapterFile, FineTune
from orientprobe.core.errors import StudyError
from orientprobe.core.files import file_digest
from orientprobe.stimuli.collection import locate
from orientprobe.stimuli.recipe import Recipe
from orientprobe.storage.adapters import AdapterFacts, read_adapter


@dataclass(frozen=True)
class NamedAdapter:
    file: AdapterFile
    facts: AdapterFacts

    @classmethod
    def named(
        cls, name: str, folders: Sequence[Path], checkpoint: Checkpoint, fine_tune: FineTune | None
    ) -> "NamedAdapter":
        if not (path := locate(name, folders)).is_file():
            raise StudyError(
                f"{path} is no repair's file and no PEFT folder. Run the repair first, or correct the path."
            )
        facts, _ = read_adapter(path)
        revision = checkpoint.identity(checkpoint.weight_files(whole=True))
        is_other_fine_tune = facts.made_by.get("fine_tune") != (fine_tune and fine_tune.digest)
        if is_other_fine_tune or not (revision == facts.made_by["revision"] or revision.startswith(UNKNOWN)):
            raise StudyError(
                f"{name} was trained on {facts.made_by['checkpoint']} at revision {facts.made_by['revision']}, and "
                "these are other weights. Name that checkpoint, or repair this one."
            )
        # Past any link, which a later run may point elsewhere.
        return cls(AdapterFile(path=str(path.resolve()), digest=file_digest(path)), facts)

    def has_seen(self, recipe: Recipe) -> np.ndarray:
        """For each frame, whether any photo of its group was trained or validated on."""
        pictures = set(self.facts.pictures_seen)
        groups = [photo.group or photo.name for photo in recipe.photos]
        seen = {
            group
            for group, photo in zip(groups, recipe.photos, strict=True)
            if any(file.digest in pictures for file in photo.files)
        }
        return np.repeat([group in seen for group in groups], [len(photo.angles) for photo in recipe.photos])
