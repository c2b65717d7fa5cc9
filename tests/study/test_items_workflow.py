"""Targets, items and generators, through Snakemake."""

import shutil

import pandas as pd
import pytest

from orientprobe import evaluate, open_study
from orientprobe.storage.adapters import read_adapter
from tests.helpers import Workflow, on_gpu


@pytest.fixture(scope="module")
def study(with_items):
    return with_items


def test_each_target_scores_as_evaluate_does(study):
    features, frames = open_study(study.folder).features("vlm", "views")
    labels = {"categories": frames[["side"]], "numbers": frames[["brightness"]]}
    expected = evaluate(features, photos=frames.photo, groups=frames.group, **labels).probes.set_index(
        ["target", "source"]
    )
    found = study.table("probes").query("pooling == 'grid2'").set_index(["target", "source"])
    columns = ["mae", "accuracy", "ci_low", "ci_high", "chance"]
    pd.testing.assert_frame_equal(found.loc[expected.index, columns], expected[columns], rtol=1e-5)
    assert found.accuracy["side", "pixels"] == 1
    assert set(study.table("learning_curve").target) == {"side", "brightness"}
    assert set(study.table("predictions").query("target == 'side'").label) == {"left", "'=right"}


def test_the_answer_stands_beside_the_probe(study):
    choices = study.table("choices").query("set == 'views'")
    assert choices.query("reader == 'answer'").category.fillna("all").tolist() == ["all", "a", "b"]
    overall = choices[choices.category.isna()].drop_duplicates("reader", keep="first").set_index("reader")
    assert set(overall.index) == {"answer", "no_image", "probe", "pixels"}
    assert (set(overall.n), set(overall.pairs), set(overall.target)) == ({40}, {20}, {"side"})
    probes = study.table("probes").query("target == 'side' and source == 'trained' and pooling == 'grid2'")
    assert overall.accuracy["probe"] == probes.accuracy.item()
    assert (
        len(study.table("choice_pairs").query("set == 'views' and reader == 'probe' and other_reader == 'answer'")) == 1
    )
    assert sorted(study.table("choice_frames").query("set == 'bench'").item) == list("001122")
    said = " ".join(open_study(study.folder).findings)
    for words in ("accuracy on 'side' is", "mean error on 'brightness' is", "Without the image", "of the pairs"):
        assert words in said
    assert "°" not in said


def test_a_new_column_or_a_mended_answer_costs_no_model_job(study, tmp_path):
    changed = Workflow(shutil.copytree(study.folder, tmp_path / "study", symlinks=True))
    table = pd.read_csv(changed.folder / "m.csv")
    table.assign(answer="A", year=table.pair % 7).iloc[::-1].to_csv(changed.folder / "m.csv", index=False)
    changed.config["sets"]["views"]["targets"]["year"] = "number"
    planned = changed.planned()
    assert {"probe vlm/views/1", "classify vlm/views/1", "report"} <= planned
    assert not on_gpu(planned) | {job for job in planned if job.startswith("choose")}


@pytest.mark.slow
def test_a_repair_learns_a_rows_own_question_and_a_target(study, tmp_path):
    changed = Workflow(shutil.copytree(study.folder, tmp_path / "study", symlinks=True))
    changed.config["models"]["vlm"] |= {"choose": ["views"], "repairs": ["combined"]}
    changed.config["questions"] = {
        "where": {"prompt": "Side?", "target": "side", "letters": False, "max_new_tokens": 2}
    }
    changed.config["repair"] = {"epochs": 2, "shuffled_labels": False, "anchors": "Who?", "harm": "Why?"}
    changed.run()
    tested = changed.table("choices").query("frames == 'repair_test' and reader == 'combined' and category.isna()")
    assert (tested.question.tolist(), set(tested.n)) == (["where", "own"], {8})
    training = changed.table("training")
    assert (set(training.trained_on), len(changed.table("harm"))) == ({"own where"}, 2)
    assert training.train_loss.is_monotonic_decreasing
    facts, _ = read_adapter(changed.results / "adapters/vlm/views/1/combined-0.safetensors")
    assert (facts.rank, facts.classes) == (32, [2])
