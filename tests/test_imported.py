"""Features made elsewhere, as one more source."""

import h5py
import numpy as np
import pytest
from PIL import Image

import orientprobe
from orientprobe.config import Study
from orientprobe.costs import Machine
from orientprobe.errors import StudyError
from orientprobe.storage.embeddings import Embeddings
from orientprobe.storage.taking_in import take_in
from orientprobe.study.jobs import Jobs
from orientprobe.study.survey import SurveyedStudy
from tests.helpers import Workflow, many_photos, smooth_features

TURNS = {"kind": "whole", "image": "photos", "size": 16, "angles": [0, 90, 180, 270]}


def taken_in(folder, file, pictures):
    study = SurveyedStudy(Study(features={"mine": {"s": file}}, sets={"s": pictures}), [folder], folder / "results")
    spec = next(spec for spec in Jobs(study, Machine(False, 1), {}, {}).specs.values() if spec.rule == "take_in")
    take_in(spec, folder / "out.h5")
    stored = Embeddings(folder / "out.h5")
    return stored.features["encoder"][:], stored.labels


def test_rows_reach_their_frames_although_a_large_set_is_stored_by_share(tmp_path):
    many_photos(tmp_path, 260, side=16)
    photo, angle = np.repeat(np.arange(260), 4), np.tile([0, 90, 180, 270], 260)
    np.save(tmp_path / "a.npy", np.stack([photo, angle], axis=1))
    order = np.random.default_rng(0).permutation(1040)
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file["x"], file["other"] = np.stack([photo, angle], axis=1)[order, None], np.ones((2, 2))
        file["angle"], file["photo"] = angle[order] - 360, [f"{number:04}.png" for number in photo[order]]
    for name in ("a.npy", "b.h5:x"):
        features, labels = taken_in(tmp_path, name, TURNS)
        assert features.tolist() == [
            [int(each[:4]), turn] for each, turn in zip(labels.photo, labels.angle, strict=True)
        ]
        assert features[:, 0].tolist() != photo.tolist()
    with pytest.raises(StudyError, match=r"features\.mine\.s: name one of the arrays.*other, x"):
        taken_in(tmp_path, "b.h5", TURNS)


def test_rows_without_labels_follow_a_manifest(tmp_path):
    angles = [40, 10, 300, 0, 120]
    for angle in angles:
        Image.new("RGB", (20, 20), (angle // 2, 0, 0)).save(tmp_path / f"{angle}.png")
    (tmp_path / "m.csv").write_text("file,angle\n" + "".join(f"{angle}.png,{angle}\n" for angle in angles))
    np.save(tmp_path / "a.npy", np.array(angles)[:, None])
    features, labels = taken_in(tmp_path, "a.npy", {"kind": "frames", "manifest": "m.csv"})
    assert features[:, 0].tolist() == labels.angle.tolist() == sorted(angles)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones((7, 3)), "has 7 rows, and the set 8 frames"),
        (np.ones(8), r"\[frames, \.\.\.\]"),
        (np.full((8, 2), np.nan), "NaN"),
        (np.array([{}] * 8), "nor a whole .npy"),
    ],
)
def test_features_that_do_not_fit_are_refused(tmp_path, array, message):
    many_photos(tmp_path, 2)
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(StudyError, match=message):
        taken_in(tmp_path, "a.npy", TURNS)


def test_a_study_of_imported_features_alone_reaches_its_report(tmp_path):
    many_photos(tmp_path, 24)
    photo, angle = np.repeat([f"{number:04}.png" for number in range(24)], 4), np.tile([0, 90, 180, 270], 24)
    np.save(tmp_path / "a.npy", features := smooth_features(angle, 12, noise=2).astype(np.float32))
    sets = {"s": TURNS | {"display_name": "Turns & <b>_more_</b> $1"}}
    study = Workflow(tmp_path, {"features": {"mine": {"s": "a.npy"}}, "sets": sets})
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
