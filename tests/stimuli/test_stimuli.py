"""Frames against geometry that can be computed."""

import numpy as np
import pytest
from PIL import Image

from orientprobe.core.angles import wrap
from orientprobe.core.errors import StudyError
from orientprobe.stimuli.frames import Frames
from orientprobe.stimuli.samples import SAMPLES
from tests.helpers import frames, recipes

STEPS = {"angles": {"start": 0, "stop": 360, "step": 37}}
ANGLES = np.arange(0, 360, 37)


def dot(folder, name, size, distance, channel=0, alpha=False):
    """Grey, with a soft dot straight above the centre."""
    y, x = np.indices(size[::-1]) + 0.5
    blob = np.exp(-((x - size[0] / 2) ** 2 + (y - size[1] / 2 + distance) ** 2) / (distance / 5) ** 2)
    pixels = np.full((*size[::-1], 3 + alpha), 60, np.uint8)
    pixels[..., channel] += (190 * blob).astype(np.uint8)
    if alpha:
        pixels[..., 3] = 255 * (np.hypot(x - size[0] / 2, y - size[1] / 2) < min(size) / 2)
    Image.fromarray(pixels).save(folder / name)
    return name


def bearings(stack, channel=0, centre=(0.5, 0.5)):
    """The dot's clockwise angle from straight up, and its distance, in each frame."""
    mass = (stack[..., channel].astype(float) - stack[..., 2] - 20).clip(0)
    y, x = np.indices(mass.shape[1:]) + 0.5
    right, up = (
        (mass * axis).sum(axis=(1, 2)) / mass.sum(axis=(1, 2))
        for axis in (x - centre[0] * x.shape[1], centre[1] * y.shape[0] - y)
    )
    return np.degrees(np.arctan2(right, up)), np.hypot(right, up)


@pytest.mark.parametrize(
    ("size", "options", "distance"),
    [
        ((400, 300), {"crop": 200}, 70),
        ((401, 333), {"crop": 201, "resample": "nearest"}, 70),
        ((300, 300), {}, 70 * 384 / 212),
        ((1500, 900), {"size": 100}, 70 * 100 / 636),
    ],
)
def test_whole_images_turn_clockwise(tmp_path, size, options, distance):
    found, reach = bearings(
        frames({"kind": "whole", "image": dot(tmp_path, "a.png", size, 70), **STEPS, **options}, tmp_path)
    )
    assert np.abs(wrap(found - ANGLES)).max() < 0.3
    assert reach == pytest.approx(distance, rel=0.01)


def test_angle_zero_is_the_plain_crop(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(151, 200, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    for crop in (101, 106):
        top, left = (151 - crop) // 2, (200 - crop) // 2
        turned = frames({"kind": "whole", "image": "a.png", "crop": crop, "angles": {"step": 30}}, tmp_path)
        np.testing.assert_array_equal(turned[0], pixels[top : top + crop, left : left + crop])
        np.testing.assert_array_equal(turned[3], np.rot90(turned[0], -1))


def test_objects_turn_in_place_and_have_their_area(tmp_path):
    Image.new("RGB", (400, 200), (60, 60, 90)).save(tmp_path / "plain.png")
    Image.open(tmp_path / dot(tmp_path, "b.png", (100, 100), 30, 1, alpha=True)).getchannel("A").point(bool).save(
        tmp_path / "mask.png"
    )
    objects = [
        {"image": dot(tmp_path, "a.png", (100, 100), 30, alpha=True), "area": 0.125, "at": [0.25, 0.5]},
        {"image": dot(tmp_path, "b.png", (100, 100), 30, 1), "mask": "mask.png", "area": 0.125, "at": [0.75, 0.4]},
    ]
    stack = frames({"kind": "in_place", "background": "plain.png", "objects": objects, **STEPS}, tmp_path)
    for channel, placed in enumerate(objects):
        found, reach = bearings(stack, channel, placed["at"])
        assert np.abs(wrap(found - ANGLES)).max() < 0.5
        assert reach == pytest.approx(30, abs=0.3)
    assert (stack[..., 2] < 75).sum(axis=(1, 2)) == pytest.approx(2 * np.pi * 50**2, rel=0.02)


@pytest.mark.parametrize(("condition", "foreground", "background"), [("fg", 1, 0), ("bg", 0, -1), ("bg_fg", 0.5, -0.5)])
def test_blended_conditions(tmp_path, condition, foreground, background):
    pictures = {"kind": "blended", "radius": 80, "scales": [1, 2], "condition": condition, **STEPS}
    pictures |= {
        "foreground": dot(tmp_path, "a.png", (300, 200), 50),
        "background": dot(tmp_path, "b.png", (500, 501), 130, 1),
    }
    for scale in (1, 2):
        stack, labels = (frames(pictures, tmp_path, str(scale)), recipes(pictures, tmp_path)[str(scale)].labels())
        assert bearings(stack)[1] == pytest.approx(40 / scale, rel=0.02)
        for channel, share, stored in (
            (0, foreground, labels.foreground_angle),
            (1, background, labels.background_angle),
        ):
            np.testing.assert_array_equal(stored, share * ANGLES)
            assert np.abs(wrap(bearings(stack, channel)[0] - stored)).max() < 0.5


def test_the_patch_fades_by_the_papers_formula_once(tmp_path):
    Image.new("RGB", (50, 50), (250, 250, 250)).save(tmp_path / "a.png")
    Image.new("RGB", (200, 151), (50, 50, 50)).save(tmp_path / "b.png")
    y, x = np.indices((151, 200)) + 0.5
    mask = np.interp(np.hypot(x - 100, y - 75.5), [48, 60], [1, 0])
    stack = frames({"kind": "blended", "foreground": "a.png", "background": "b.png", "radius": 60, **STEPS}, tmp_path)
    assert np.abs(stack[..., 0] - (250 * mask + 50 * (1 - mask))).max() <= 1


@pytest.mark.parametrize("seed", range(6))
def test_no_frame_shows_empty_canvas(tmp_path, seed):
    random = np.random.default_rng(seed)
    size = tuple(random.integers(60, 200, 2).tolist())
    Image.new("RGB", size, "white").save(tmp_path / "a.png")
    common = {"angles": {"stop": 360, "step": 15}, "resample": ["bicubic", "nearest"][seed % 2]}
    for pictures in (
        {"kind": "whole", "image": "a.png", "size": 64},
        {"kind": "whole", "image": "a.png", "crop": int(min(size) / 2**0.5)},
        {"kind": "blended", "foreground": "a.png", "background": "a.png", "condition": "bg_fg"},
        {"kind": "in_place", "background": "a.png", "objects": [{"image": "a.png", "mask": "ellipse"}]},
    ):
        recipe = recipes(pictures | common, tmp_path)["1"]
        for variant in (recipe, recipe.but(and_back=True)):
            assert np.min([*map(Frames(variant).picture, range(recipe.frames))]) >= 250


def test_turning_back_leaves_only_the_traces_of_resampling():
    recipe = recipes({"kind": "whole", "image": "sample:cat", "crop": 200, **STEPS})["1"].but(and_back=True)
    reference, *turned = (Frames(recipe).picture(row).astype(float) for row in range(recipe.frames))
    assert all(0 < np.abs(frame - reference).mean() < 3 for frame in turned)


def test_a_crop_that_shows_canvas_is_refused_with_the_largest():
    with pytest.raises(StudyError, match="largest crop that fits is 212"):
        recipes({"kind": "whole", "image": "sample:cat", "crop": 213})


@pytest.mark.parametrize(
    ("pattern", "period", "dark"),
    [("chessboard", 90, 0.5), ("grid", 90, 0.116), ("horizontal", 180, 0.06), ("vertical", 180, 0.06)],
)
def test_patterns(pattern, period, dark):
    pictures = {"kind": "blended", "foreground": "sample:cat", "background": f"pattern:{pattern}", "condition": "bg"}
    stack = frames(pictures | {"radius": 4, "angles": {"step": 45}})
    assert stack.shape[1:] == (375, 500, 3)
    assert 1 - stack.mean(axis=(1, 2, 3)) / 255 == pytest.approx(dark, abs=0.25 * min(dark, 0.12))
    np.testing.assert_array_equal(stack[1], stack[1 + period // 45])
    square = frames(pictures | {"radius": 4, "size": 300, "angles": {"step": 45}})[0]
    assert (np.abs(np.rot90(square, period // 90).astype(int) - square).max(axis=2) > 1).mean() < 0.001


def test_every_sample_ships():
    for name in SAMPLES:
        assert frames({"kind": "whole", "image": f"sample:{name}", "size": 32, "angles": {"step": 36}}).std() > 0
