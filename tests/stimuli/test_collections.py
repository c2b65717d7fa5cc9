"""Many photos: how they are named, grouped and turned."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from orientprobe.config.study import Study
from orientprobe.core.errors import StudyError
from orientprobe.probing.protocol import protocol_for
from orientprobe.stimuli.frames import Frames
from orientprobe.stimuli.recipe import Photo, Recipe
from orientprobe.stimuli.samples import SAMPLES, sample_path
from orientprobe.stimuli.shards import shards
from orientprobe.study.survey import survey_pictures
from tests.helpers import frames, many_photos, recipes

WHOLE = {"kind": "whole", "size": 32, "angles": {"per_photo": 4}}
NAMES = ["cats/0000.png", "cats/old/0001.png", "dogs/0002.png", "top.png"]


@pytest.fixture
def tree(tmp_path):
    for file, name in zip(sorted(many_photos(tmp_path, 4).iterdir()), NAMES, strict=True):
        (tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, tmp_path / "tree" / name)
    (tmp_path / "tree/.thumbnails").mkdir()
    (tmp_path / "tree/.thumbnails/a.png").touch()
    (tmp_path / "tree/dogs/loop").symlink_to(tmp_path / "tree")
    return tmp_path


def groups(pictures, folder):
    return {photo.name: photo.group for photo in recipes(WHOLE | pictures, folder)["1"].photos}


@pytest.mark.parametrize(
    "manifest",
    [
        "\n".join(NAMES),
        "# my list\r\n" + "\r\n".join(f"./{name}" for name in reversed(NAMES)) + "\r\n\r\n",
        "Class;File_Name\n" + "\n".join("x;" + name.replace("/", "\\") for name in NAMES),
        "path\tnote\n" + "\n".join(f"{name}\t" for name in NAMES),
    ],
)
def test_a_manifest_gives_what_its_folder_does(tree, manifest):
    (tree / "tree/list.txt").write_text(manifest)
    assert recipes(WHOLE | {"image": "tree/list.txt"}, tree) == recipes(WHOLE | {"image": "tree"}, tree)
    assert list(groups({"image": "tree"}, tree)) == NAMES


def test_globs_and_lists(tree):
    (tree / "tree/dogs/loop").unlink()
    assert list(groups({"image": "tree/**/0*.png"}, tree)) == NAMES[:3]
    assert list(groups({"image": "tree/*s"}, tree)) == NAMES[:3]
    shutil.copyfile(sample_path("cat"), tree / "tree/dogs/0000.png")
    assert list(groups({"image": ["tree/dogs", "tree/cats/0000.png"]}, tree)) == ["0002.png", NAMES[0], "dogs/0000.png"]
    with pytest.raises(StudyError, match="no picture matches"):
        groups({"image": "tree/*.jpg"}, tree)


def test_groups_by_folder_or_column(tree):
    assert list(groups({"image": "tree", "group": "folder"}, tree).values()) == ["cats", "cats/old", "dogs", "."]
    rows = zip(NAMES, ["A B", "A\u00a0B", " C", "C\u200b"], strict=True)
    (tree / "tree/list.csv").write_text("file,Author\n" + "".join(f"{name},{author}\n" for name, author in rows))
    assert list(groups({"image": "tree/list.csv", "group": "author"}, tree).values()) == ["A B", "A B", "C", "C"]
    with pytest.raises(StudyError, match=r"no column 'autor'\. Did you mean 'author'"):
        groups({"image": "tree/list.csv", "group": "autor"}, tree)
    (tree / "tree/named.csv").write_text((tree / "tree/list.csv").read_text().replace("Author", "Group"))
    assert list(groups({"image": "tree/named.csv"}, tree).values()) == ["A B", "A B", "C", "C"]
    (tree / "tree/gap.csv").write_text("file,author\na.png,\n")
    with pytest.raises(StudyError, match="line 2: 'author' is empty"):
        groups({"image": "tree/gap.csv", "group": "author"}, tree)
    with pytest.raises(StudyError, match="is no manifest"):
        groups({"image": "tree", "group": "author"}, tree)


def test_copies_are_grouped_and_different_photos_are_not(tmp_path):
    names = sorted(SAMPLES.keys() - {"chelsea"})
    for name in names:
        photo = ImageOps.contain(Image.open(sample_path(name)).convert("RGB"), (300, 300))
        photo.save(tmp_path / f"{name}.png")
        shutil.copyfile(tmp_path / f"{name}.png", tmp_path / f"{name}_exact.png")
        photo.save(tmp_path / f"{name}_jpeg.jpg", quality=40)
        ImageOps.mirror(photo).resize((photo.width // 2, photo.height // 2)).save(tmp_path / f"{name}_mirrored.png")
    found = groups({"image": "."}, tmp_path)
    assert found == {file: file.split("_")[0].removesuffix(".png") + ".png" for file in found}
    assert len(found) == 4 * len(names)


def test_every_unusable_photo_is_in_one_message(tree):
    (tree / "tree/empty.jpg").touch()
    (tree / "tree/cut.png").write_bytes((tree / "tree/top.png").read_bytes()[:200])
    Image.new("RGB", (9, 90)).save(tree / "tree/dogs/tiny.png")
    with pytest.raises(StudyError, match="3 pictures cannot be used") as refusal:
        groups({"image": "tree"}, tree)
    assert all(name in str(refusal.value) for name in ("empty.jpg is empty", "cut.png cannot", "tiny.png (9 × 90)"))


def test_each_photo_keeps_its_own_angles_when_others_are_added(tmp_path):
    few, more = (
        [photo.angles for photo in recipes(WHOLE | {"image": str(many_photos(tmp_path, count))})["1"].photos]
        for count in (3, 200)
    )
    assert more[:3] == few
    np.testing.assert_allclose(np.diff(more), 90)
    assert np.histogram(np.array(more)[:, 0], bins=3, range=(0, 90))[0].min() > 45


def test_quarter_turns_show_the_whole_central_square(tmp_path):
    pictures = {"kind": "whole", "image": ["sample:cat", "sample:coffee"], "size": 300, "angles": [0, 90, 180, 270]}
    square = np.asarray(Image.open(sample_path("cat")))[:, 75:375]
    np.testing.assert_array_equal(frames(pictures), [np.rot90(square, -turns) for turns in range(4)])
    with pytest.raises(StudyError, match="4 distinct angles are too few"):
        frames(pictures | {"image": "sample:cat"})


@pytest.fixture
def cut_outs(tmp_path):
    (tmp_path / "objects").mkdir()
    for index in range(3):  # tall and red, with a green foot at the very bottom
        picture = Image.new("RGBA", (60, 200))
        ImageDraw.Draw(picture).rectangle((5, 0, 55, 170), fill="red")
        ImageDraw.Draw(picture).rectangle((5 + 15 * index, 170, 25 + 15 * index, 199), fill="lime")
        holes = np.random.default_rng(index).integers(0, 2, (14, 5), np.uint8)  # so that no two count as copies
        picture.paste((0, 0, 0, 0), (5, 20), Image.fromarray(255 * holes).resize((50, 140), Image.Resampling.NEAREST))
        picture.save(tmp_path / f"objects/{index}.png")
    Image.new("RGB", (128, 128), "blue").save(tmp_path / "blue.png")
    return tmp_path


def test_a_transparent_foreground_keeps_its_outline_and_its_legs(cut_outs):
    pictures = {"kind": "blended", "foreground": "objects/0.png", "background": "blue.png", "angles": {"step": 45}}
    stack = frames(pictures, cut_outs)
    assert not (stack.min(axis=3) > 100).any()  # no white
    feet = (stack[..., 1] > 200).sum(axis=(1, 2))
    assert feet.min() > 0.8 * feet.max() > 100


@pytest.mark.parametrize("kind", ["blended", "in_place"])
def test_many_cut_outs_on_many_backgrounds_hold_out_objects(cut_outs, kind):
    subjects = {"foreground": "objects"} if kind == "blended" else {"objects": [{"image": "objects"}]}
    pictures = {"kind": kind, "background": ["blue.png", "pattern:grid"], "angles": {"per_photo": 2}, **subjects}
    recipe = recipes(pictures, cut_outs)["1"]
    assert [(photo.name, photo.group) for photo in recipe.photos] == [
        (f"{index}.png on {name}", f"{index}.png") for index in range(3) for name in ("blue.png", "pattern:grid")
    ]
    drawn = Frames(recipe)
    assert [drawn.picture(row)[3, 3, 0] < 50 for row in (0, 2, 4)] == [True, False, True]
    assert not np.array_equal(drawn.reference(0), drawn.reference(4))
    assert len(recipes(pictures | {"backgrounds_per_photo": 1}, cut_outs)["1"].photos) == 3


def recipe_of(count, angles=(0, 72, 144, 216, 288)):
    photos = [Photo(name=f"{index}.jpg", group=str(index), angles=angles) for index in range(count)]
    return Recipe(kind="whole", photos=photos, size=(32, 32))


@pytest.mark.parametrize(
    ("count", "probe", "own", "poolings", "by_angle", "substitution"),
    [
        (19, {}, {}, ["flat", "mean"], True, True),
        (19, {"pooling": "mean"}, {}, ["flat", "mean"], True, True),
        (19, {"pooling": ["mean", "grid2"]}, {}, ["grid2", "mean"], True, False),
        (20, {}, {}, ["grid2", "mean"], False, False),
        (20, {"pooling": "mean", "arcs": [30]}, {}, ["mean"], True, False),
        (20, {}, {"substitution": True}, ["flat", "grid2", "mean"], True, True),
    ],
)
def test_the_defaults_change_at_20_photos(count, probe, own, poolings, by_angle, substitution):
    sets = {"s": {"kind": "whole", "image": "x"} | own}
    config = Study.model_validate({"models": {"m": {"checkpoint": "x"}}, "sets": sets, "probe": probe})
    found = protocol_for(config, "s", recipe_of(count))
    assert (found.poolings, found.by_angle, found.substitution) == (poolings, by_angle, substitution)
    assert bool(found.arcs) == (count < 20 or "arcs" in probe)


@pytest.mark.parametrize(("per_photo", "by_angle"), [(4, False), (5, True)])
def test_a_few_angles_a_photo_are_not_split_by_angle(tmp_path, per_photo, by_angle):
    sets = {"s": {"kind": "whole", "image": str(many_photos(tmp_path, 12)), "angles": {"per_photo": per_photo}}}
    config = Study.model_validate({"models": {"m": {"checkpoint": "x"}}, "sets": sets})
    found = protocol_for(config, "s", recipes(sets["s"])["1"])
    assert (found.by_angle, bool(found.arcs), found.substitution) == (by_angle,) * 3


@pytest.mark.parametrize("count", [204, 1500])
def test_a_new_photo_changes_one_shard(count):
    before, after = ({shard.key: shard for shard in shards(recipe_of(each))} for each in (count, count + 1))
    assert len(before.keys() - after.keys()) == 1
    assert sorted(photo.name for shard in after.values() for photo in shard.photos) == sorted(
        photo.name for photo in recipe_of(count + 1).photos
    )
    assert max(shard.frames for shard in after.values()) < 2500


def test_an_image_folders_metadata_is_a_manifest(tree):
    rows = [json.dumps({"file_name": name, "text": "x" * 200_000, "label": len(name)}) for name in NAMES]
    (tree / "tree/metadata.jsonl").write_text("\n".join(rows) + "\n\n")
    assert list(groups({"image": "tree/metadata.jsonl", "group": "label"}, tree).items()) == [
        (name, str(len(name))) for name in NAMES
    ]
    (tree / "tree/metadata.jsonl").write_text(rows[0] + "\n[1]")
    with pytest.raises(StudyError, match="line 2: this is no JSON object"):
        groups({"image": "tree/metadata.jsonl"}, tree)
    (tree / "tree/metadata.parquet").write_bytes(b"PAR1")
    with pytest.raises(StudyError, match="Save it as CSV"):
        groups({"image": "tree/metadata.parquet"}, tree)


@pytest.mark.parametrize("image", ["tree", "tree/*"])
def test_files_that_are_left_out_are_named(tree, image):
    for name in ("dogs/raw.CR2", "dogs/features.h5", "drawing.eps", ".DS_Store"):
        (tree / "tree" / name).touch()
    (tree / "tree/dogs/loop").unlink()
    config = Study(models={"m": {"checkpoint": "org/m"}}, sets={"s": WHOLE | {"image": image}})
    (note,) = survey_pictures(config, [tree], tree / "results").notes
    assert note.startswith("sets.s leaves out 3 file(s)")
    assert all(name in note for name in ("raw.CR2", "features.h5", "drawing.eps"))
