"""What is known of a study's pictures and checkpoints before any job runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orientprobe.checkpoints.checkpoint import Checkpoint
from orientprobe.checkpoints.named_adapter import NamedAdapter
from orientprobe.checkpoints.setup import FineTune
from orientprobe.config.study import Study
from orientprobe.core.files import FileMemo
from orientprobe.stimuli.groups import FindScenes
from orientprobe.stimuli.recipe import Recipe


@dataclass
class Survey:
    config: Study
    folders: Sequence[Path]  # where relative paths may start
    results: Path
    memo: FileMemo
    find_scenes: FindScenes
    recipes: dict[str, dict[str, Recipe]]  # by set and scale
    missing: dict[str, str]  # each picture as the config writes it, and the key that names it
    notes: list[str]  # for the terminal and the report
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)  # these three by model
    fine_tunes: dict[str, FineTune | None] = field(default_factory=dict)
    adapters: dict[str, NamedAdapter] = field(default_factory=dict)

    def origin_of(self, name: str) -> str | None:
        """The entry of `origins` for this picture, or for a folder that it lies in."""
        return next((entry for entry in self.config.origins if Path(name).is_relative_to(entry)), None)

    def missing_message(self) -> str:
        by_entry: dict[str, list[str]] = {}
        for name in sorted(self.missing):
            by_entry.setdefault(self.origin_of(name) or name, []).append(name)
        lines = []
        for entry, names in by_entry.items():
            more = f" and {len(names) - 1:,} more in {entry}" if len(names) > 1 else ""
            lines.append(f"  {names[0]}{more}: {self.config.origins.get(entry) or f'named by {self.missing[entry]}'}")
        places = " or ".join(dict.fromkeys(str(folder) for folder in self.folders))
        fix = f"Add them, or correct the paths. Relative paths start at {places}."
        return "\n".join([f"{len(self.missing):,} picture(s) are missing:", *lines, fix])
