"""A study of a few hundred photos, through the real workflow."""

import shutil

import h5py
import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import r2_score

from orientprobe.core.angles import to_plane, wrap
from tests.api.test_api import assert_evaluation_equals_the_tables
from tests.helpers import Workflow, many_photos, on_gpu, once


@pytest.fixture(scope="module")
def many(tmp_path_factory, checkpoint):
    def make(folder):
        folder.mkdir()
        for name in ("vit", "smolvlm"):
            shutil.copytree(checkpoint(name), folder / name)
        photos = many_photos(folder, 270)
        for index in range(10):
            Image.open(photos / f"{index:04}.png").save(photos / f"copy of {index:04}.jpg")
        scenes = {"kind": "whole", "image": "photos", "size": 32, "angles": {"per_photo": 4}}
        models = {
            "plain": {"checkpoint": "vit"},
            "vlm": {"checkpoint": "smolvlm", "sets": ["turns"], "untrained": False, "max_new_tokens": 2}
            | {"taps": ["encoder", "llm.1", "answer.1"]},
        }
        models["plain"]["untrained"] = ["turns"]
        sets = {"scenes": scenes, "turns": scenes | {"image": "photos/*00[0-3]?.*", "angles": [0, 90, 180, 270]}}
        return Workflow(folder, {"models": models, "sets": sets, "transfer": [{"train": "scenes", "test": "turns"}]})

    return once(tmp_path_factory, "many", make)


def test_a_second_run_of_a_set_in_shards_has_nothing_to_do(many):
    assert "Nothing to be done" in many.run("-n")


def test_the_defaults_are_held_out_photos_on_pooled_features(many):
    probes = many.table("probes")
    assert (set(probes.split), set(probes.pooling)) == ({"photo"}, {"mean", "grid2"})
    assert all(many.table(name).empty for name in ("arcs", "substitution", "normality"))
    with h5py.File(many.results / "embeddings/plain/scenes/1.h5") as file:
        assert {name: each.shape for name, each in file["features"].items()} == {
            "encoder@grid2": (1120, 64),
            "encoder@mean": (1120, 16),
        }
        assert np.isfinite(file["features/encoder@grid2"][:]).all()
    with h5py.File(many.results / "embeddings/_pixels/turns/1.h5") as file:
        assert file["features/pixels"].shape == (200, 16 * 16 * 3)
    figures = {path.stem.split("@")[2] for path in many.results.glob("figures/photos/scenes@*")}
    assert figures == {"scores", "angles", "learning", "map", "extremes"}
    assert {path.parent.name for path in many.results.glob("figures/*/plain@scenes@*")} == {"photos", "errors"}


def test_a_photo_and_its_copy_are_tested_together(many):
    predictions = many.table("predictions").query("set == 'scenes' and source == 'trained' and pooling == 'mean'")
    original = predictions.photo.str.extract(r"(\d{4})")[0]
    assert predictions.groupby(original).fold.nunique().eq(1).all()
    assert many.table("sets").set_index("set").groups["scenes"] == 270


def test_the_summaries_follow_from_the_predictions(many):
    chosen = "model == 'plain' and set == 'scenes' and source == 'trained' and pooling == 'grid2'"
    frames, (probe,) = many.table("predictions").query(chosen), many.table("probes").query(chosen).itertuples()
    assert (probe.mae, probe.median) == pytest.approx(
        (frames.error.abs().mean(), frames.error.abs().median()), rel=1e-5
    )
    assert probe.mae_harmonic == pytest.approx(np.abs(wrap(frames.predicted_harmonic - frames.angle)).mean(), rel=1e-4)
    assert probe.mae < 45
    assert min(probe.r2_cos, probe.r2_sin) > 0.3
    by_angle = many.table("errors_by_angle").query(chosen)
    assert np.average(by_angle.mae, weights=by_angle.n) == pytest.approx(probe.mae, rel=1e-5)
    nearest = chosen.replace("trained", "nearest")
    true, copied = (to_plane(many.table("predictions").query(nearest)[name]) for name in ("angle", "predicted"))
    assert many.table("probes").query(nearest).r2_sin.item() == pytest.approx(
        r2_score(true.imag, copied.imag), abs=1e-4
    )
    assert set(many.table("pairs").between) == {"models", "taps"}


def test_a_transfer_tests_each_photo_with_a_probe_that_never_saw_it(many):
    own = many.table("transfer").query("test == 'scenes'")
    held_out = many.table("probes").query("set == 'scenes' and source == 'trained' and pooling == 'grid2'")
    assert (own.split.item(), own.mae.item()) == ("photo", pytest.approx(held_out.mae.item(), abs=0.01))
    assert many.table("transfer").query("test == 'turns'").n_test.item() == 200


def test_answers_stand_beside_the_probe_on_the_same_frames(many):
    asked, (summary,) = many.table("answer_frames"), many.table("answers").itertuples()
    probe = many.table("predictions").query("model == 'vlm' and tap == 'encoder' and source == 'trained'")
    both = asked.merge(probe.query("pooling == 'grid2'"), on=["photo", "angle"], suffixes=("", "_probe"))
    assert set(asked.angle) == {0, 90, 180, 270}
    assert summary.likelihood_probe_mae == pytest.approx(both.error_probe.abs().mean(), rel=1e-5)


@pytest.mark.parametrize(("name", "sources"), [("scenes", ["pixels"]), ("turns", ["pixels", "untrained"])])
def test_evaluate_agrees_with_the_tables(many, name, sources):
    assert assert_evaluation_equals_the_tables(many.folder, "plain", name, "grid2", sources) == {"photo"}


def test_a_new_photo_redoes_its_shard_and_a_lost_shard_is_made_again(many, tmp_path):
    study = Workflow(shutil.copytree(many.folder, tmp_path / "copy", symlinks=True))
    shards = sorted(study.results.glob("embeddings/plain/scenes/1.[0-9a-f]*.h5"))
    assert len(shards) == 2
    Image.open(study.folder / "photos/0100.png").rotate(30).save(study.folder / "photos/new.png")
    assert study.run("-n").count("rule extract:") == 1
    (study.folder / "photos/new.png").unlink()
    shards[0].resolve().unlink()
    assert study.planned() <= {"tables", "report"}
    study.config["probe"] = {"shuffles": 21}
    assert on_gpu(study.planned()) == {"extract plain/scenes/1"}
