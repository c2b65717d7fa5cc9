"""A study small enough for tests, with every rule and kind of set in it."""

from PIL import Image

from orientprobe.stimuli.samples import sample_path
from tests.helpers import Workflow

HOSTILE = '=1+1 <script>alert("x")</script> $(touch injected) `id` {braces}'
HOSTILE_PHOTO = "=cmd $(touch injected) <b>.png"


def make_small_study(folder):
    from tests.checkpoints import build

    build("siglip", folder / "plain")
    build("onevision", folder / "vlm")
    for name in ("photos", "turntable"):
        (folder / name).mkdir()
    photos = {name: Image.open(sample_path(name)).resize((90, 80)) for name in ("cat", "coffee", "rocket")}
    for photo, file in zip(photos.values(), ("a.png", "b.JPG", HOSTILE_PHOTO), strict=True):
        photo.save(folder / "photos" / file)
    for angle in (-40, -22.5, -5, 0, 12, 30, 41, 66, 80, 95):
        photos["cat"].rotate(-angle).save(folder / f"turntable/cup_{angle}.png")
    lines = {"kind": "blended", "foreground": "sample:cat", "background": "pattern:vertical", "size": 64}
    lines |= {"angles": {"step": 18}, "substitution": False}
    return Workflow(
        folder,
        {
            "models": {
                "plain": {"checkpoint": "plain", "sets": ["turntable", "NA", "lines_bg"], "untrained": ["turntable"]},
                "vlm": {"checkpoint": "vlm", "sets": ["photos"], "images": 2, "max_new_tokens": 4, "steer": ["photos"]}
                | {"taps": ["vision.0", "encoder", "llm.*", "answer.1"], "candidates": [0, 90], "prompt": HOSTILE},
            },
            "sets": {
                "photos": {
                    "kind": "whole",
                    "image": "photos",
                    "size": 48,
                    "angles": {"step": 20},
                    "interpolation_check": True,
                },
                "turntable": {"kind": "frames", "folder": "turntable"},
                "NA": lines | {"scales": [1, 4]},
                "lines_bg": lines | {"condition": "bg"},
            },
            "transfer": [{"train": "NA", "test": ["lines_bg"]}],
            "probe": {"arcs": [30]},
            "steering": {"pairs": 4, "random_steps": 1},
        },
    )
