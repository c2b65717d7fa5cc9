"""Features made elsewhere, as one more source."""

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import orientprobe
from orientprobe.config.study import Study
from orientprobe.core.errors import StudyError
from orientprobe.jobs.costs import Machine
from orientprobe.storage.embeddings import Embeddings
from orientprobe.study.run import plan_study
from orientprobe.study.survey import survey_pictures
from tests.helpers import Workflow, many_photos, smooth_features

TURNS = {"kind": "whole", "image": "photos", "size": 16, "angles": [0, 90, 180, 270]}


def taken_in(folder, file, pictures):
    study = survey_pictures(Study(features={"mine": {"s": file}}, sets={"s": pictures}), [folder], folder / "results")
    spec = next(spec for spec in plan_study(study, Machine(False, 1), {}).specs.values() if spec.rule == "take_in")
    spec.run(folder, folder / "out.h5")
    stored = Embeddings(folder / "out.h5")
    return stored.features["encoder"][:], stored.labels


def write_labels(path, **columns):
    pd.DataFrame(columns).to_csv(path, index=False)
    return {"file": "a.npy", "labels": path.name}


def assert_each_row_is_its_frames(features, labels):
    assert features.tolist() == [[int(each[:4]), turn] for each, turn in zip(labels.photo, labels.angle, strict=True)]


def test_rows_reach_their_frames_although_a_large_set_is_stored_by_shard(tmp_path):
    many_photos(tmp_path, 260, side=16)
    photo, angle = np.repeat(np.arange(260), 4), np.tile([0, 90, 180, 270], 260)
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file["x"], file["other"] = np.stack([photo, angle], axis=1)[:, None], np.ones((2, 2))
        file["angle"], file["photo"] = angle - 360, [f"{number:04}.png" for number in photo]
    features, labels = taken_in(tmp_path, "b.h5:x", TURNS)
    assert_each_row_is_its_frames(features, labels)
    assert features[:, 0].tolist() != photo.tolist()
    with pytest.raises(StudyError, match=r"features\.mine\.s: name one of the arrays.*other, x"):
        taken_in(tmp_path, "b.h5", TURNS)


@given(
    order=st.permutations(range(12)),
    names=st.sampled_from([("angle", "photo"), ("angles", "photos"), ("Angle", "file_names"), ("angles", "paths")]),
    start=st.sampled_from(["", "photos/", "./photos/", "C:\\data\\photos\\"]),
    group=st.sampled_from(["", "run/"]),
)
def test_labelled_rows_may_come_in_any_order(tmp_path_factory, order, names, start, group):
    many_photos(folder := tmp_path_factory.mktemp("rows"), 3, side=16)
    photo, angle = np.repeat(np.arange(3), 4)[order], np.tile([0, 90, 180, 270], 3)[order]
    paths = [f"{start}{number:04}.png" for number in photo]
    np.save(folder / "a.npy", rows := np.c_[photo, angle])
    with h5py.File(folder / "b.h5", "w") as file:
        file[f"{group}x"], file[group + names[0]], file[group + names[1]] = rows, angle[:, None], paths
    for given_as in ("b.h5", write_labels(folder / "rows.csv", angle=angle, photo=paths)):
        assert_each_row_is_its_frames(*taken_in(folder, given_as, TURNS))


@pytest.mark.parametrize("labels", ["m.csv", "files.txt"])
def test_frames_are_found_by_their_files_and_never_by_a_guess(tmp_path, labels):
    angles, pictures = [40, 10, 300, 0, 120], {"kind": "frames", "manifest": "m.csv"}
    for angle in angles:
        Image.new("RGB", (20, 20), (angle // 2, 0, 0)).save(tmp_path / f"{angle}.png")
    write_labels(tmp_path / "m.csv", file=[f"{angle}.png" for angle in angles], angle=angles)
    (tmp_path / "files.txt").write_text("".join(f"{angle}.png\n" for angle in angles))
    np.save(tmp_path / "a.npy", np.array(angles)[:, None])
    features, found = taken_in(tmp_path, {"file": "a.npy", "labels": labels}, pictures)
    assert features[:, 0].tolist() == found.angle.tolist() == sorted(angles)
    with pytest.raises(StudyError, match=r"does not say which frame each row shows.*labels: rows\.csv"):
        taken_in(tmp_path, "a.npy", pictures)


@pytest.mark.parametrize(
    ("array", "change", "message"),
    [
        (np.ones((7, 3)), {}, "7 rows of features, and 8 labels"),
        (np.ones(8), {}, r"\[frames, \.\.\.\]"),
        (np.full((8, 2), np.nan), {}, "NaN"),
        (np.array([{}] * 8), {}, "nor a whole .npy"),
        (np.ones((8, 2)), {"angle": [0, 1, 2, 3] * 2}, "no row for 0000.png at 90°"),
        (np.ones((8, 2)), {"photo": [0] * 4 + [1] * 4}, "no row for 0000.png. Its labels name others, such as 0"),
        (np.ones((8, 2)), {"photo": ["a/0000.png", "b/0000.png"] * 4}, "do not tell 0000.png from others"),
    ],
)
def test_features_that_do_not_fit_are_refused(tmp_path, array, change, message):
    many_photos(tmp_path, 2)
    np.save(tmp_path / "a.npy", array)
    columns = {"angle": [0, 90, 180, 270] * 2, "photo": ["0000.png"] * 4 + ["0001.png"] * 4}
    with pytest.raises(StudyError, match=message):
        taken_in(tmp_path, write_labels(tmp_path / "rows.csv", **columns | change), TURNS)


def test_a_study_of_imported_features_alone_reaches_its_report(tmp_path):
    many_photos(tmp_path, 24)
    photo, angle = np.repeat([f"{number:04}.png" for number in range(24)], 4), np.tile([0, 90, 180, 270], 24)
    np.save(tmp_path / "a.npy", features := smooth_features(angle, 12, noise=2).astype(np.float32))
    labelled = write_labels(tmp_path / "rows.csv", angle=angle, photo=photo)
    sets = {"s": TURNS | {"display_name": "Turns & <b>_more_</b> $1"}}
    study = Workflow(tmp_path, {"features": {"mine": {"s": labelled}}, "sets": sets})
    output = study.run()
    expected = orientprobe.evaluate(features, angle, photo).probes.mae[0]
    assert study.table("probes").query("source == 'trained'").mae.tolist() == pytest.approx([expected] * 2, abs=1e-3)
    assert f"{expected:.0f}° for mine" in " ".join(output.split())
    assert output.rstrip().endswith(f"The report: {study.results / 'report.html'}")
    page, latex = ((study.results / name).read_text() for name in ("report.html", "latex/held_out_photos.tex"))
    assert "Turns &amp; &lt;b&gt;_more_" in page
    assert r"mine & Turns \& \textless{}b\textgreater{}\_more\_\textless{}/b\textgreater{} \$1 & grid2" in latex
    assert (study.results / "figures/photos/s@1@scores.pdf").exists()
    np.save(tmp_path / "a.npy", -features)
    assert "take_in mine/s/1" in study.planned()
