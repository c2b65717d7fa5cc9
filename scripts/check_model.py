"""Tries a model. A fault is a result too, so that every model gets its line in the table."""

from pathlib import Path

from orientprobe.core.files import write_text
from orientprobe.job import run_job
from orientprobe.model_specs import CheckModel
from orientprobe.models.check import check
from orientprobe.stimuli.frames import Frames


def main(spec: CheckModel, results: Path) -> None:
    found = check(spec.setup, Frames(spec.recipe), spec.taps, spec.batch_size)
    found.tokens_per_frame = spec.tokens_per_frame
    write_text(results / spec.path, found.model_dump_json())


if __name__ == "__main__":
    run_job(main, CheckModel)
