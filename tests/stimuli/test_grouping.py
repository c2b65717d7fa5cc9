"""Which photos are held out together."""

import shutil
from functools import cache
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.random import default_rng
from PIL import Image, ImageOps
from scipy.sparse.csgraph import connected_components

from benchmarks import variants
from orientprobe.config.study import Study
from orientprobe.core.files import FileMemo
from orientprobe.stages.transfer.spec import _relatives
from orientprobe.stimuli.groups import grouped
from orientprobe.stimuli.pictures import decode
from orientprobe.stimuli.recipe import Photo, Picture
from orientprobe.stimuli.samples import SAMPLES, sample_path
from orientprobe.stimuli.scenes.compare import same_scene
from orientprobe.stimuli.scenes.finder import SceneFinder
from orientprobe.stimuli.scenes.search import scene_numbers
from orientprobe.stimuli.scenes.sketch import sketch_of
from orientprobe.study.survey import survey_pictures
from tests.helpers import many_photos, recipes

WHOLE = {"kind": "whole", "size": 32, "angles": {"per_photo": 8}}
NAMES = sorted(SAMPLES.keys() - {"chelsea"})
SCENES = ["astronaut", "camera", "cat", "china", "coffee", "coins", "motorcycle"]  # with detail all over


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def groups(folder, **pictures):
    return [photo.group for photo in recipes(WHOLE | {"image": "."} | pictures, folder)["1"].photos]


def test_a_group_may_hold_many_photos(tmp_path):
    folder, authors = many_photos(tmp_path, 9), list("abacabcab")
    rows = "".join(f"{number:04}.png,{author}\n" for number, author in enumerate(authors))
    (folder / "list.csv").write_text("file,author\n" + rows)
    assert groups(folder, image="list.csv", group="author") == authors


def test_many_copies_are_one_group(tmp_path):
    folder = many_photos(tmp_path, 3)
    for letter in "abc":
        shutil.copyfile(folder / "0001.png", folder / f"{letter}.png")
    assert groups(folder) == ["0000.png", "0001.png", "0002.png", *["0001.png"] * 3]


@cache
def sample(name):
    return ImageOps.contain(Image.open(sample_path(name)).convert("RGB"), (300, 300))


@cache
def sample_sketches():
    return [sketch_of(sample(name)) for name in NAMES]


def partition(numbers):
    return [list(numbers).index(number) for number in numbers]


def scenes_of(pictures):
    return partition(scene_numbers([sketch_of(picture) for picture in pictures]))


@seeded(100)
@given(st.lists(st.tuples(st.sampled_from(["", "", "", *"abcd"]), st.integers(0, 40)), min_size=1, max_size=20))
def test_groups_are_scipys_components_of_all_related_pairs(rows):
    """Files whose numbers have the same half show one scene."""
    photos = [
        Photo(name=str(index), angles=[0], group=group, files=[Picture(path="", digest=str(file))])
        for index, (group, file) in enumerate(rows)
    ]
    related = [[(a != "" and a == b) or x // 2 == y // 2 for b, y in rows] for a, x in rows]
    found = grouped(photos, lambda pictures: [int(picture.digest) // 2 for picture in pictures])
    assert partition([photo.group for photo in found]) == partition(connected_components(np.array(related))[1])


@seeded(8)
@given(st.lists(st.tuples(st.sampled_from(SCENES), st.integers(0, 999)), min_size=2, max_size=10))
def test_the_search_finds_scipys_components_of_all_pairs(shots):
    sketches = [sketch_of(variants.cropped(sample(name), default_rng(seed), 0.7)) for name, seed in shots]
    related = np.array([[same_scene(first, second) for first in sketches] for second in sketches])
    assert partition(scene_numbers(sketches)) == partition(connected_components(related, directed=False)[1])


# These are missed now and then: docs/groups.md has how often.
HARD_CHANGES = {"Cropped to 50%", "A part moved", "Turned, cropped, mirrored, brightened and JPEG"}


@pytest.mark.parametrize("change", sorted(HARD_CHANGES))
def test_most_shots_with_a_hard_change_join_their_scene(change):
    shots = {name: sketch_of(variants.CHANGES[change](sample(name), default_rng(0))) for name in SCENES}
    assert sum(same_scene(sample_sketches()[NAMES.index(name)], shots[name]) for name in SCENES) > len(SCENES) / 2


@pytest.mark.parametrize("change", sorted(variants.CHANGES.keys() - HARD_CHANGES))
@seeded(5)
@given(name=st.sampled_from(SCENES), seed=st.integers(0, 999))
def test_a_shot_joins_its_scene_and_no_other(change, name, seed):
    shot = sketch_of(variants.CHANGES[change](sample(name), default_rng(seed)))
    assert partition(scene_numbers([*sample_sketches(), shot])) == [*range(len(NAMES)), NAMES.index(name)]


@seeded(10)
@given(st.sampled_from(SCENES), st.integers(0, 999))
def test_shifted_shots_are_one_scene(name, seed):
    assert scenes_of(variants.panned(sample(name), default_rng(seed))) == [0, 0]


@seeded(10)
@given(st.sampled_from(SCENES), st.tuples(st.integers(0, 130), st.integers(0, 130)))
def test_something_may_enter_a_scene(name, place):
    entered = sample(name).copy()
    entered.paste(sample("flower").resize((60, 60)), place)
    assert scenes_of([sample(name), entered]) == [0, 0]


@seeded(4)
@given(order=st.permutations(range(12)))
def test_names_and_order_do_not_matter(tmp_path_factory, order):
    """With crops so small that some are found and some are not."""
    shots = [variants.cropped(sample(SCENES[seed % 2]), default_rng(seed), 0.3, 0.6) for seed in range(12)]
    found = []
    for names in (range(12), order):
        folder = tmp_path_factory.mktemp("shots")
        for shot, name in zip(shots, names, strict=True):
            shot.save(folder / f"{name:02}.bmp")
        found.append(partition(np.array(groups(folder))[list(names)]))
    assert found[0] == found[1]


def test_a_long_pan_is_one_scene_and_takes_few_comparisons(monkeypatch):
    compared = Mock(wraps=same_scene)
    monkeypatch.setattr("orientprobe.stimuli.scenes.search.same_scene", compared)
    wide = Image.fromarray(np.hstack([ImageOps.fit(sample(name), (100, 100)) for name in SCENES]))
    frames = [wide.crop((left, 0, left + 100, 100)) for left in range(0, wide.width - 100, 2)]
    assert set(scenes_of(frames)) == {0}
    assert compared.call_count < 2 * len(frames)


@pytest.mark.parametrize(
    "shared",
    [
        lambda photo: variants.watermarked(variants.dated(photo.resize((300, 300)))),
        variants.letterboxed,
        lambda photo: variants.on_backdrop(photo, Image.new("RGB", (1, 1), "white")),
        lambda photo: variants.on_backdrop(photo, sample("gravel")),
    ],
)
def test_different_photos_stay_apart_whatever_they_share(shared):
    assert scenes_of(shared(sample(name)) for name in NAMES) == list(range(len(NAMES)))


def test_a_blank_picture_with_a_timestamp_links_no_others():
    pictures = [Image.new("RGB", (300, 300), "grey"), *(sample(name).resize((300, 300)) for name in NAMES)]
    assert scenes_of(map(variants.dated, pictures)) == list(range(len(pictures)))


def test_smooth_pictures_stay_apart_but_join_their_copies(tmp_path):
    blobs = [Image.open(path).convert("RGB") for path in sorted(many_photos(tmp_path, 300).iterdir())]
    copies = [variants.transposed(blob.resize((96, 96)), default_rng(seed)) for seed, blob in enumerate(blobs[:50])]
    assert scenes_of([*blobs, *copies]) == [*range(300), *range(50)]


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (5000, 3), (17, 16)])
def test_any_shape_can_be_sketched(size):
    noise = Image.fromarray(default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8))
    assert scenes_of([noise, noise, Image.new("RGB", size), sample("cat")])[2:] == [2, 3]


def test_a_plan_repeats_no_work(tmp_path, monkeypatch):
    decoded, searched = Mock(wraps=decode), Mock(wraps=scene_numbers)
    for module in ("inventory", "pictures"):
        monkeypatch.setattr(f"orientprobe.stimuli.{module}.decode", decoded)
    monkeypatch.setattr("orientprobe.stimuli.scenes.search.scene_numbers", searched)
    folder = many_photos(tmp_path, 5)
    config = Study.model_validate({"models": {"m": {"checkpoint": "x"}}, "sets": {"s": WHOLE | {"image": "photos"}}})

    def work_of_a_plan():
        decoded.reset_mock()
        searched.reset_mock()
        survey_pictures(config, [tmp_path], tmp_path / "results")
        return decoded.call_count, searched.call_count

    assert [work_of_a_plan(), work_of_a_plan()] == [(5, 1), (0, 0)]
    sample("cat").save(folder / "cat.png")
    assert work_of_a_plan() == (1, 1)
    next(tmp_path.glob("results/work/*.sqlite")).write_text("damaged" * 100)
    sample("coins").save(folder / "coins.png")
    assert work_of_a_plan() == (7, 1)


def test_a_crop_in_another_set_is_a_relative(tmp_path):
    for name in ("cat", "coffee", "china"):
        sample(name).save(tmp_path / f"{name}.png")
    variants.cropped(sample("coffee"), default_rng(0), 0.7).save(tmp_path / "crop.png")
    train, test = (
        Mock(recipe=recipes(WHOLE | {"image": files}, tmp_path)["1"])
        for files in (["cat.png", "coffee.png"], ["china.png", "crop.png"])
    )
    find_scenes = SceneFinder(FileMemo(tmp_path / "memo.json")).numbers
    assert _relatives(train, test, find_scenes) == {"crop.png": ["coffee.png"]}
