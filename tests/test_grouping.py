"""Which photos are held out together."""

import shutil

from tests.helpers import many_photos, recipes

WHOLE = {"kind": "whole", "size": 32, "angles": {"per_photo": 8}}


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
