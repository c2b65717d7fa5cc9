"""Writes the facts that let the shipped configs plan offline: python -m tests.ship_checkpoints

The paper's four are described from their published sizes, without their files.
"""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

from orientprobe.checkpoints.checkpoint import SHIPPED, Checkpoint, view_of
from orientprobe.checkpoints.facts import Facts
from orientprobe.config.file import load_study
from orientprobe.core.errors import StudyError
from orientprobe.core.files import FileMemo
from orientprobe.models import inspection, loading
from orientprobe.stimuli.survey import SetSurvey
from orientprobe.study.inspection import inspect_checkpoint
from tests.checkpoints import PAPER, describe
from tests.helpers import ROOT

FIRST_SHARD = 5_000_000_000  # holds the vision side; the publishers cut shards at about this size


def described(name, view, facts, folder):
    for part in describe(name, full=True):
        part.save_pretrained(folder)
    family = loading.read_family(folder)
    if not facts:
        architecture = inspection.describe_model(family, folder)
        files = {"first shard": FIRST_SHARD, "other shards": 2 * architecture.parameters - FIRST_SHARD}
        facts = Facts(**dict(architecture), files=files, vision_files=["first shard"])
    facts.views[view.name] = inspection.describe_view(family, folder, facts, view)
    return facts


def main():
    shipped, short_names = {}, {hub_name: name for name, hub_name in PAPER.items()}
    for path in [*sorted(ROOT.glob("config/*.yaml")), ROOT / "src/orientprobe/study_template/config/config.yaml"]:
        study, memo = load_study([path]), FileMemo(Path("unsaved"))
        for name, model in study.models.items():
            checkpoint = Checkpoint.named(model, [ROOT], memo, Path("unsaved"))
            recipes = []
            for each in study.sets_of(name):
                with suppress(StudyError):  # its manifest is made by a script, so its sizes are not known here
                    recipes.append(SetSurvey([path.parent], memo).recipes(each, study.sets[each]))
            for _, recipe in sorted({recipe.size: recipe for scales in recipes for recipe in scales.values()}.items()):
                checkpoint.facts, view = shipped.get(checkpoint.slug), view_of(model, recipe)
                if model.checkpoint in short_names:
                    with tempfile.TemporaryDirectory() as folder:
                        facts = described(short_names[model.checkpoint], view, checkpoint.facts, Path(folder))
                else:
                    facts = inspect_checkpoint(checkpoint, view)
                shipped[checkpoint.slug] = facts
    lines = (f"{json.dumps(slug)}: {facts.model_dump_json()}" for slug, facts in shipped.items())
    SHIPPED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
