"""Stimuli and the dry run."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.harness import Prepared, Timing, agree, measure, report
from orientprobe.core.parallel import ahead
from orientprobe.stimuli.frames import Frames
from orientprobe.stimuli.samples import sample_path
from tests.helpers import ROOT, recipes

SIZE, RADIUS = (500, 376), 170


def _ours(scale: int) -> Prepared:
    pictures = {"kind": "blended", "foreground": "sample:cat", "background": "sample:coffee", "size": SIZE}
    recipe = recipes(pictures | {"radius": RADIUS, "scales": [scale]})[str(scale)]
    return lambda: [frame[::9, ::9].copy() for frame in ahead(Frames(recipe).picture, range(360))]


def _full_canvas(scale: int) -> Prepared:
    def work() -> list[np.ndarray]:
        side = round(2 * RADIUS / scale)
        background = ImageOps.fit(Image.open(sample_path("coffee")), SIZE, Image.Resampling.LANCZOS)
        patch = ImageOps.fit(Image.open(sample_path("cat")), (side, side), Image.Resampling.LANCZOS)
        canvas = patch.transform(
            SIZE,
            Image.Transform.AFFINE,
            (1, 0, (side - SIZE[0]) / 2, 0, 1, (side - SIZE[1]) / 2),
            Image.Resampling.BICUBIC,
        )
        y, x = np.indices(SIZE[::-1]) + 0.5
        opacity = np.interp(np.hypot(x - SIZE[0] / 2, y - SIZE[1] / 2) * scale / RADIUS, [0.8, 1], [255, 0])
        mask = Image.fromarray(opacity.round().astype(np.uint8))

        def frame(angle: int) -> np.ndarray:
            return np.asarray(Image.composite(canvas.rotate(-angle, Image.Resampling.BICUBIC), background, mask))

        return [each[::9, ::9].copy() for each in ahead(frame, range(360))]  # on as many threads as ours

    return work


def stimuli(_: Path) -> None:
    for scale in (1, 4, 16):
        ours, theirs = measure(_ours, scale), measure(_full_canvas, scale)
        gap = np.abs(np.array(ours.result, dtype=int) - theirs.result).mean()
        report(
            f"360 blended frames, scale {scale}",
            "the full canvas",
            ours,
            theirs,
            2,
            agree(gap, 0.1, " grey levels on average"),
        )


def dry_run_of(folder: Path, *options: object) -> Prepared:
    command = [sys.executable, "-m", "snakemake", "-n", "--directory", folder, *options]
    return lambda: int(
        re.findall(
            r"^total +(\d+)$",
            subprocess.check_output(command, cwd=ROOT, text=True, stderr=subprocess.STDOUT),
            re.MULTILINE,
        )[0]
    )


def timed_dry_run(folder: Path, *options: object) -> Timing:
    return measure(dry_run_of, folder, *options)


def dry_run(folder: Path) -> None:
    ours = timed_dry_run(folder, "--configfile", ROOT / "config/paper.yaml")
    (folder / "empty.smk").write_text(
        f"rule all:\n    input: expand('{{n}}.txt', n=range({ours.result - 1}))\n"
        "rule empty:\n    output: '{n}.txt'\n    shell: 'touch {output}'\n"
    )
    theirs = timed_dry_run(folder, "--snakefile", folder / "empty.smk")
    report(
        f"Dry run of the paper's {ours.result} jobs",
        "as many empty jobs",
        ours,
        theirs,
        0.5,
        agree(abs(ours.result - theirs.result), 0, " jobs"),
    )
