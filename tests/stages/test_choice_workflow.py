"""Choices, traces and repairs through the real workflow."""

import shutil
from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from orientprobe.cli import export
from orientprobe.config.study import Study
from orientprobe.jobs.costs import Machine
from orientprobe.storage.adapters import read_adapter
from orientprobe.study.run import plan_study
from orientprobe.study.survey import survey_models, survey_pictures
from tests.helpers import Workflow

ADAPTER = "results/adapters/vlm/turns/1/layout-0.safetensors"


@pytest.fixture
def study(chosen, tmp_path):
    return Workflow(shutil.copytree(chosen.folder, tmp_path / "study", symlinks=True))


def model_jobs(study):
    rules = Counter(rule for rule, output in study.listed() if not (study.folder / output).exists())
    return {rule: count for rule, count in rules.items() if rule in ("extract", "choose", "trace", "repair")}


def test_combined_has_a_readout_in_place_of_a_residual_and_so_fewer_epochs(study):
    study.config["models"]["vlm"]["repairs"] = ["combined", "layout"]
    del study.config["repair"]["epochs"]
    survey = survey_pictures(Study(**study.config), [study.folder], study.results)
    survey_models(survey, offline=True)
    specs = plan_study(survey, Machine(gpu=False, cores=1), {"vlm": "float32"}).specs.values()
    found = {spec.kind: (spec.rank, spec.classes, spec.epochs) for spec in specs if spec.rule == "repair"}
    assert found == {"combined": (0, [4], 10), "layout": (32, [], 20)}  # on 144 frames


def test_all_readers_are_scored_on_the_same_frames(chosen):
    choices, frames = chosen.table("choices"), chosen.table("choice_frames")
    readers = choices.groupby("frames").reader.unique().map(set)
    assert readers["all"] == {"answer", "no_image", "probe", "pixels", "untrained"}
    assert readers["repair_test"] == readers["all"] | {"layout", "layout_shuffled_tokens"}
    assert choices.groupby("frames").n.unique().map(list).to_dict() == {"all": [200], "repair_test": [40]}
    accuracy = choices.groupby(["frames", "reader"]).accuracy.first()
    assert accuracy["all", "no_image"] == 0.25
    assert accuracy["all", "probe"] > 0.9  # the photos are light at the top

    lettered = frames[frames.question == "lettered"].assign(right=lambda it: it.right_option == it.likeliest_option)
    answers, repaired = (lettered[lettered.reader == reader] for reader in ("answer", "layout"))
    assert accuracy["all", "answer"] == pytest.approx(answers.right.mean())
    assert accuracy["repair_test", "layout"] == pytest.approx(repaired.right.mean())
    assert accuracy["repair_test", "answer"] == pytest.approx(answers.right[answers.photo.isin(repaired.photo)].mean())
    cells = chosen.table("confusion").query("frames == 'all' and reader == 'answer'")
    assert cells.share[cells.angle == cells.chosen].mean() == pytest.approx(answers.right.mean())

    flipped = frames.query("question == 'flipped' and reader == 'answer'")
    yes = np.where(flipped.angle == 180, flipped.probability_right, 1 - flipped.probability_right)
    auc = chosen.table("yes_no").query("frames == 'all' and reader == 'answer' and against == 'all'").auc.item()
    assert auc == pytest.approx(roc_auc_score(flipped.angle == 180, yes), abs=1e-3)


def test_a_repair_is_tested_on_the_probes_first_fold_and_never_saw_it(chosen):
    tested = set(chosen.table("choice_frames").query("reader == 'layout'").photo)
    assert tested == set(chosen.table("predictions").query("fold == 0").photo)
    assert len(read_adapter(chosen.folder / ADAPTER)[0].pictures_seen) == 50 - len(tested)


def test_the_report_has_choices_traces_and_repairs(chosen):
    assert {"choices", "trace", "repairs"} <= {path.parent.name for path in chosen.results.glob("figures/*/*.svg")}
    assert "After the layout repair" in (chosen.results / "report.html").read_text()
    assert set(chosen.table("harm").prompt) == {"all", "'=What?"}
    whole = chosen.table("trace").query("test == 'whole'")
    np.testing.assert_allclose(whole.effect, -2 * whole.evidence, atol=1e-4)


def test_harm_on_the_class_follows_from_the_answers_and_stands_in_the_model_card(chosen, tmp_path):
    harm, scores = chosen.table("harm").iloc[0], chosen.table("repair_seeds").iloc[0]
    assert harm.class_change == pytest.approx(harm.class_accuracy - harm.base_class_accuracy)
    assert 0.1 < harm.base_class_accuracy < 0.4  # of four options, by random weights
    export(chosen.folder / ADAPTER, tmp_path / "repair")
    card = (tmp_path / "repair/README.md").read_text()
    for words in (
        f"(trained on) | {scores.accuracy:.2f}",
        f"{harm.divergence:.2g} nats",
        "40 pictures of the set `turns`",
    ):
        assert words in card


@pytest.mark.slow
def test_new_questions_and_taps_keep_finished_work(study):
    model = study.config["models"]["vlm"]
    study.config["models"]["vlm"] = model | {"taps": ["encoder"], "repairs": [], "questions": ["lettered", "top"]}
    assert model_jobs(study) == {"extract": 2, "choose": 1}
    study.config["models"]["vlm"] = model | {"repairs": [], "questions": ["lettered", "top"]}
    assert model_jobs(study) == {"choose": 1}
    study.forget("embeddings/vlm/*/*")
    assert model_jobs(study) == {"extract": 1, "choose": 1}
    study.run("tables")
    assert len(study.table("choice_pairs").query("between == 'questions' and score == 'accuracy'")) == 1
    study.config["models"]["vlm"] = model
    assert model_jobs(study) == {}


def test_a_named_adapter_gives_the_repaired_model_and_is_asked_only_about_new_photos(study, checkpoint):
    repaired = study.table("choice_frames").query("reader == 'layout' and question == 'lettered'")
    model = {"checkpoint": "vlm", "adapter": ADAPTER, "dtype": "float32", "untrained": False, "taps": ["llm.1"]}
    model |= {"choose": ["turns"], "questions": ["lettered"], "ask": "all", "max_new_tokens": 1}
    study.config["models"]["fixed"] = model
    study.run("tables")
    answers = study.table("choice_frames").query("model == 'fixed'")
    np.testing.assert_allclose(answers.probability_right, repaired.probability_right, atol=1e-4)
    assert study.table("answers").n.item() == 40
    assert study.table("seen_by_adapter").n.item() == 160
    errors = study.table("probes").query("tap == 'llm.1' and source == 'trained' and pooling == 'mean'").mae
    assert errors.nunique() == 2
    assert set(study.table("predictions").query("model == 'fixed'").photo) == set(repaired.photo)

    model["checkpoint"] = str(checkpoint("gemma3"))
    assert "these are other weights" in study.run("-n", ok=False)


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("sets", {"turns": {"kind": "whole", "image": "photos", "angles": {"per_photo": 4}}}, "limit of 26 options"),
        ("repair", {"questions": ["top"]}, "repair.questions: this model is not asked 'top'"),
        ("questions", {"flipped": {"prompt": "<image>?", "yes_at": 0}}, "holds <image>"),
    ],
)
def test_what_cannot_be_asked_is_refused_before_any_job(study, section, change, message):
    study.config[section] |= change
    assert message in study.run("-n", ok=False)
