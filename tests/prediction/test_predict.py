"""`orientprobe predict`, against scikit-learn on the study's own stored features."""

import io
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from orientprobe import fit_probe, open_study, predict
from orientprobe.core.angles import wrap
from orientprobe.core.errors import StudyError
from orientprobe.core.files import FileMemo
from orientprobe.prediction.pictures import framed_like, read_pictures
from orientprobe.probing.columns import Columns
from orientprobe.probing.predictor import Predictor
from orientprobe.probing.solve import fit_columns
from orientprobe.probing.splits import Fold
from orientprobe.probing.targets import Number
from orientprobe.stimuli.frames import Frames
from tests.helpers import many_photos


def command(*words, cwd):
    program = [sys.executable, "-c", "from orientprobe.cli import main; main()", "predict", *words]
    return subprocess.run(program, cwd=cwd, text=True, capture_output=True)


@given(st.integers(0, 1000), st.sampled_from([(30, 200, False), (30, 5, False), (1100, 6, True)]))
def test_a_predictor_is_scikit_learns_ridge(seed, size):
    (frames, width, many), random = size, np.random.default_rng(seed)
    features = random.normal(50, 1, (frames + 9, width)) * random.uniform(0.01, 100, width)
    features[:frames, 0] = 7.3  # constant in training alone
    target = Number(features[:frames, 1] + random.normal(size=frames))
    rows = np.arange(frames)
    fold = Fold("all", rows, rows[:0], rows // 2, many_photos=many)
    (fitted,) = fit_columns(features[:frames], Columns([target], 0), [fold], 0)
    assert (fitted.weights is not None) == many
    oracle = make_pipeline(StandardScaler(), Ridge(fitted.alphas[0])).fit(features[:frames], target.labels)
    found = target.decode(Predictor.of(fitted, features[:frames]).columns(features[frames:]))
    np.testing.assert_allclose(found, oracle.predict(features[frames:]), atol=1e-3 * target.deviation)


def test_a_sets_own_frames_get_the_probes_angles(finished):
    features, frames = open_study(finished.folder).features("plain", "turntable")
    expected = fit_probe(features, frames.angle, test=[]).predict(features)
    files = [finished.folder / f"turntable/cup_{angle:g}.png" for angle in frames.angle]
    table, notes = predict(files[::-1], "plain", "turntable", study=finished.folder)
    assert table.file.tolist() == list(map(str, files[::-1]))
    assert np.abs(wrap(table.angle[::-1] - expected)).max() < 0.1
    assert "error on other photos is unknown" in notes[0] and "seen only angles from 320°" in notes[0]
    assert "trained on 10 of these" in notes[1]


def test_every_target_of_items_in_their_own_order(with_items, tmp_path):
    given = pd.read_csv(with_items.folder / "m.csv")[::-1]
    for name in given.file:
        shutil.copy(with_items.folder / name, tmp_path / f"={name}")
    done = command(
        "--set", "views", "--directory", with_items.folder, *(f"={name}" for name in given.file), cwd=tmp_path
    )
    table = pd.read_csv(io.StringIO(done.stdout), sep="\t")
    assert table.file.tolist() == [f"'={name}" for name in given.file]
    assert table.side.tolist() == given.side.replace("=right", "'=right").tolist()
    assert np.corrcoef(table.brightness, given.brightness)[0, 1] > 0.9
    scores = with_items.table("probes").query("source == 'trained' and pooling == 'grid2'").set_index("target")
    side = scores.loc["side"]
    assert f"the accuracy is {side.accuracy:.2f} ({side.ci_low:.2f} to {side.ci_high:.2f})" in done.stderr
    assert f"the mean error is {scores.mae['brightness']:#.3g}" in done.stderr


def test_quarter_turns_are_straightened_without_loss(chosen, tmp_path):
    originals = sorted(many_photos(tmp_path, 62).iterdir())[50:]
    for number, path in enumerate(originals):
        (folder := tmp_path / f"turned/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.open(path).crop((0, 4, 64, 60)).rotate(-90 * number, expand=True).save(folder / path.name)
    (tmp_path / "turned/notes.txt").touch()
    table, notes = predict(tmp_path / "turned", study=chosen.folder, straighten=tmp_path / "upright")
    assert len(table) == 12 and "notes.txt" in notes[-1]
    for number, path in enumerate(originals):
        upright = Image.open(tmp_path / f"upright/{number % 2}" / path.name)
        assert np.array_equal(upright, Image.open(path).crop((0, 4, 64, 60)))
    row = chosen.table("choices").query("reader == 'probe' and tap == 'encoder' and pooling == 'grid2'").iloc[0]
    assert f"the accuracy is {row.accuracy:.2f}" in notes[0] and "knows only 0°, 90°, 180° and 270°" in notes[0]
    with pytest.raises(StudyError, match="exists already"):
        predict(tmp_path / "turned", study=chosen.folder, straighten=tmp_path / "turned")


@pytest.mark.parametrize("name", ["photos", "turntable"])
def test_a_new_picture_is_framed_as_the_sets_were(finished, tmp_path, name):
    study = open_study(finished.folder)
    recipe = study.summary.recipe(study.results, name, "1")
    new = read_pictures([recipe.photos[0].upright.path], FileMemo(tmp_path / "memo"), [])
    framed = Frames(framed_like(recipe, study.summary.config.sets[name], new))
    assert np.array_equal(framed.picture(0), Frames(recipe).reference(0))


@pytest.mark.parametrize(
    ("pictures", "options", "message"),
    [
        ("sample:cat", {}, "Name the model. Choose from: plain, vlm"),
        ("sample:cat", {"model": "plane"}, "Did you mean 'plain'"),
        ("sample:cat", {"model": "plain", "set": "NA"}, "Name the scale. Choose from: 1, 4"),
        ("sample:cat", {"model": "vlm"}, "'images: 2'"),
        ("sample:cat", {"set": "lines_bg", "model": "plain", "straighten": "up"}, "cannot straighten"),
        ("sample:cat", {"set": "turntable", "model": "plain", "tap": "llm.3"}, "no tap 'llm.3'"),
        (["gone.png", "torn.png"], {"set": "turntable", "model": "plain"}, "2 pictures cannot be used"),
        ("tiny.png", {"set": "turntable", "model": "plain"}, "tiny.png is 4 × 4"),
        ([], {"set": "turntable", "model": "plain"}, "no pictures"),
    ],
)
def test_refusals(finished, tmp_path, monkeypatch, pictures, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "torn.png").write_bytes(b"\x89PNG")
    Image.new("RGB", (4, 4)).save("tiny.png")
    with pytest.raises(StudyError, match=message):
        predict(pictures, study=finished.folder, **options)
