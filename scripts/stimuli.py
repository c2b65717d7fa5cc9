"""Stores a set's frames, as the raw-pixel control."""

from pathlib import Path

from orientprobe.job import run_job
from orientprobe.model_specs import Pixels
from orientprobe.stimuli.write import write_frames


def main(spec: Pixels, results: Path) -> None:
    write_frames(spec.recipe, results / spec.path, spec.key, spec.small)


if __name__ == "__main__":
    run_job(main, Pixels)
