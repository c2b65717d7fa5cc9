"""The Python API, against scikit-learn and the workflow's own tables."""

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import orientprobe
from orientprobe.api import probe as probe_module
from orientprobe.core.angles import from_plane, wrap
from orientprobe.core.errors import StudyError
from tests.helpers import smooth_features, store

ANGLES = np.arange(0.0, 360, 6)


def assert_evaluation_equals_the_tables(folder, model, name, pooling, sources):
    study = orientprobe.open_study(folder)
    features, frames = study.features(model, name, pooling=pooling)
    controls = {source: study.features(model, name, pooling=pooling, source=source).features for source in sources}
    settings = {"arcs": [30]} if pooling == "flat" else {}
    found = orientprobe.evaluate(features, frames.angle, frames.photo, controls, groups=frames.group, probe=settings)
    splits = set()
    for table in ("probes", "predictions", "comparisons"):
        expected = study.tables[table].query(f"model == '{model}' and set == '{name}' and tap == 'encoder'")
        expected, ours = expected[expected.pooling == pooling].reset_index(drop=True), getattr(found, table)
        assert list(ours) == list(expected)
        compared = ours.columns.difference(["model", "set", "pooling", "photo", "group"])
        pd.testing.assert_frame_equal(ours[compared], expected[compared], atol=2e-3, check_dtype=False)
        splits |= set(ours.split)
    return splits


@pytest.mark.parametrize(
    ("model", "name", "splits"),
    [("vlm", "photos", {"random", "arc30", "end30", "photo"}), ("plain", "turntable", {"random", "arc30", "end30"})],
)
def test_evaluate_and_the_tables_agree_on_every_split(finished, model, name, splits):
    assert assert_evaluation_equals_the_tables(finished.folder, model, name, "flat", ["pixels", "untrained"]) == splits


def test_groups_give_the_workflows_probe_on_a_fold(finished):
    study = orientprobe.open_study(finished.folder)
    features, frames = study.features("vlm", "photos")
    fold = study.tables["predictions"].query(
        "model == 'vlm' and tap == 'encoder' and pooling == 'flat' and source == 'trained' and split == 'photo'"
    )
    fold = fold[fold.photo == "a.png"]
    probe = orientprobe.fit_probe(features, frames.angle, test=frames.photo == "a.png", groups=frames.photo)
    assert np.abs(wrap(probe.predicted - fold.predicted)).max() < 0.01


def test_a_probe_predicts_as_scikit_learn_and_survives_saving(tmp_path):
    features, new = 3 + smooth_features(ANGLES, 40), 3 + smooth_features(ANGLES + 1, 40)
    probe = orientprobe.fit_probe(features, ANGLES, test=[])
    parts = [
        make_pipeline(StandardScaler(), Ridge(alpha)).fit(features, wave(np.radians(ANGLES))).predict(new)
        for alpha, wave in ((probe.alpha_cos, np.cos), (probe.alpha_sin, np.sin))
    ]
    np.testing.assert_allclose(new @ probe.weights + probe.intercept, np.transpose(parts), atol=1e-8)
    probe.save(tmp_path / "probe.safetensors")
    loaded = orientprobe.load_probe(tmp_path / "probe.safetensors")
    assert np.abs(wrap(loaded.predict(new) - from_plane(parts[0] + 1j * parts[1]))).max() < 1e-6
    assert repr(loaded) == repr(probe) == "FittedProbe(mae=nan, n_train=60, n_test=0, n_features=40)"
    with pytest.raises(StudyError, match=r"Give \[frames, 40\]"):
        probe.predict(new[0])
    (tmp_path / "other").write_text("text")
    with pytest.raises(StudyError, match="not a whole probe"):
        orientprobe.load_probe(tmp_path / "other")


def test_a_large_probes_weights_wait_and_are_still_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(probe_module, "EAGER_VALUES", 0)
    features = smooth_features(ANGLES, 300).astype(np.float32)
    store(tmp_path / "a.h5", features, ANGLES).file.close()
    with h5py.File(tmp_path / "a.h5") as file:
        probe = orientprobe.fit_probe(file["features/encoder"], ANGLES)
    assert np.abs(wrap(probe.predict(features[probe.test]) - probe.predicted)).max() < 1e-3
    probe = orientprobe.fit_probe(features, ANGLES)
    features[:] = features[::-1].copy()
    with pytest.raises(StudyError, match="have changed"):
        probe.predict(features)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"photos": [1, 2]}, "photos is"),
        ({"photos": [None] * 60}, "missing values"),
        ({"controls": {"untrained": np.ones((3, 2))}}, r"untrained is \(3, 2\)"),
        ({"controls": {"shuffled": np.ones((60, 2))}}, "another name"),
        ({"groups": range(60)}, "in two groups"),
        ({"probe": {"arks": 3}}, "Did you mean 'arcs'"),
    ],
)
def test_evaluate_refuses_bad_input(arguments, message):
    with pytest.raises(StudyError, match=message):
        orientprobe.evaluate(smooth_features(ANGLES, 5), ANGLES, **arguments)


def test_a_study_opens_in_a_notebook(finished, tmp_path):
    study = orientprobe.open_study(finished.folder)
    files = {path.relative_to(finished.results / "figures") for path in finished.results.glob("figures/*/*.pdf")}
    assert {f"{name}.pdf" for name in study.figures} == set(map(str, files))
    assert study.figure().axes[0].get_title() == "Held-out photos"
    assert study.findings[0].split() == (finished.results / "findings.txt").read_text().split("\n\n")[0].split()
    with pytest.raises(StudyError, match="Did you mean 'vlm/photos/1'"):
        study.features("vlm", "fotos")
    with pytest.raises(StudyError, match="no finished study"):
        orientprobe.open_study(tmp_path)


def test_radians_do_not_pass_for_degrees():
    features = smooth_features(ANGLES, 40)
    for function in (orientprobe.fit_probe, orientprobe.evaluate):
        with pytest.raises(StudyError, match="may be radians"):
            function(features, np.radians(ANGLES))
    converted = orientprobe.fit_probe(features, np.radians(ANGLES), unit="radians")
    assert converted.errors == pytest.approx(orientprobe.fit_probe(features, ANGLES).errors)
    assert orientprobe.fit_probe(features, ANGLES / 100, unit="degrees").predicted.max() < 4


@pytest.mark.parametrize("classes", [range(2), range(6), range(1, 9), range(24), (-1, 0, 1), (0, 2, 4, 6)])
def test_class_numbers_do_not_pass_for_degrees(classes):
    labels = np.tile(classes, 12)
    noise = np.random.default_rng(0).standard_normal((len(labels), 8))
    photos = np.repeat(np.arange(12), len(classes))
    for call in (lambda: orientprobe.fit_probe(noise, labels), lambda: orientprobe.evaluate(noise, labels, photos)):
        with pytest.raises(StudyError, match=r"and so may .*unit=60"):
            call()
    stepped, plain = (orientprobe.evaluate(noise, labels * a, photos, unit=b) for a, b in ((1, 5), (5, "degrees")))
    pd.testing.assert_frame_equal(stepped.probes, plain.probes)


def test_whole_degrees_drawn_at_random_are_degrees():
    angles = np.random.default_rng(0).integers(1, 359, 600)
    assert orientprobe.fit_probe(smooth_features(angles, 40), angles).mae < 5


@pytest.mark.parametrize("kind", [bool, int, np.uint8, float])
def test_a_mask_is_a_mask_in_any_type(kind):
    mask = np.arange(60) % 4 == 3
    probe = orientprobe.fit_probe(smooth_features(ANGLES, 9), ANGLES, test=pd.Series(mask.astype(kind)))
    assert (probe.test.tolist(), probe.n_train) == (list(range(3, 60, 4)), 45)


@pytest.mark.parametrize("test", [np.arange(60) % 5, [0, 1] * 20, [True] * 59, 0.2, 12, [60], [1.5], {1, 2}, "abc"])
def test_what_is_neither_rows_nor_a_mask_is_refused(test):
    with pytest.raises(StudyError, match="Give row numbers below 60, or a mask"):
        orientprobe.fit_probe(smooth_features(ANGLES, 9), ANGLES, test=test)


def test_groups_are_never_divided():
    features, photos = smooth_features(ANGLES, 9), np.arange(60) % 10
    probe = orientprobe.fit_probe(features, ANGLES, groups=photos)
    fold = orientprobe.evaluate(features, ANGLES, photos).predictions
    fold = fold.query("split == 'photo' and source == 'trained' and fold == 0")
    assert np.bincount(photos[probe.test], minlength=10).tolist().count(6) == len(probe.test) / 6 == 2
    assert probe.predicted == pytest.approx(fold.predicted.to_numpy())
    with pytest.raises(StudyError, match="some rows of the group '0'"):
        orientprobe.fit_probe(features, ANGLES, test=range(5), groups=photos)
