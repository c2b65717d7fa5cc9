"""Repairs, against the plain models' own forward passes."""

import re
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import StandardScaler
from torch import nn

from orientprobe.checkpoints.setup import AdapterFile
from orientprobe.config.study import REPAIR_KINDS, Study
from orientprobe.core.errors import StudyError
from orientprobe.core.files import file_digest
from orientprobe.models import packing
from orientprobe.models.adapters import add_adapter, load_adapter
from orientprobe.models.language import Reading
from orientprobe.probing.ridge import ALPHAS
from orientprobe.stages.choose.questions import SetQuestions
from orientprobe.stages.repair import contents, readout
from orientprobe.stages.repair import run as repair
from orientprobe.stages.repair.wordings import ANCHORS, other_wordings
from orientprobe.storage.adapters import AdapterShape, adapter_bytes, read_adapter
from tests.checkpoints import IMAGE_TEXT
from tests.helpers import overwrite
from tests.models.test_language import extended, plain_likelihood, plain_model
from tests.stages.test_choose import TURNS, Bench, check_reply

UNRELATED = ["Who is it?", "Why?"]


def with_adapter(bench, path):
    """The plain model, changed by the stored weights without any of our code."""
    model, (facts, stored) = plain_model(bench.checkpoint), read_adapter(path)
    weights = {name: torch.tensor(each) for name, each in stored.items()}
    for name in (name.removesuffix(".lora_A.default.weight") for name in weights if "lora_A" in name):
        down, up = (weights[f"{name}.lora_{part}.default.weight"] for part in "AB")
        model.get_submodule(name).weight.data += 2 * up @ down
    if facts.kind == "llm":
        return model
    load_adapter(runner := bench.runner(), path)
    prompt = bench.tokens(runner).prompt("Top?")
    image = prompt.text["input_ids"][0, : packing.after_image(runner, prompt)] == model.config.image_token_id

    def add(_, args, kwargs):
        if (embeds := kwargs["inputs_embeds"].clone()).shape[1] >= len(image):
            tokens = embeds[0, : len(image)][image]
            centred = tokens - tokens.mean(0)
            spread = centred.square().mean().sqrt()
            read = [tokens / tokens.square().mean(1, keepdim=True).sqrt()]
            read += [centred / spread * axis[:, None] for axis in runner.residual.places.T if facts.kind != "projector"]
            mapped = torch.cat(read[facts.kind == "combined" :], 1)
            change = mapped @ weights["down.weight"].T @ weights["up.weight"].T
            if facts.classes:
                scores = weights["probe.weight"] @ torch.cat(read, 1).mean(0) + weights["probe.bias"]
                change += weights["readout.weight"] @ (12 * (scores.softmax(0) - 0.25))
            embeds[0, : len(image)][image] += spread * change
        return args, kwargs | {"inputs_embeds": embeds}

    model.get_decoder().register_forward_pre_hook(add, with_kwargs=True)
    return model


@pytest.mark.parametrize(
    ("name", "kind"), [*((name, "combined") for name in IMAGE_TEXT), *(("smolvlm", kind) for kind in REPAIR_KINDS[:3])]
)
def test_a_repair_learns_and_its_file_gives_the_repaired_model(checkpoint, tmp_path, name, kind):
    bench = Bench(checkpoint(name), tmp_path)
    training = bench.training(kind, validation=[0, 1, 2, 3], learning_rate=0.005)
    start, model = training.tokens.prompt("?"), plain_model(checkpoint(name))
    inputs, processor = bench.plain_inputs(1, "Top?")
    assert training.loss(start, [1], 0).answers.item() == pytest.approx(
        -plain_likelihood(model, processor, inputs, " ", "Right"), abs=2e-3
    )
    training.run()
    facts, _ = read_adapter(training.path)
    assert facts.epochs[-1].validation_loss < facts.epochs[0].train_loss
    assert facts.pictures_seen == [bench.recipe.photos[0].files[0].digest]

    runner = bench.runner(
        prompt="Top?", adapter=AdapterFile(path=str(training.path), digest=file_digest(training.path))
    )
    reply = bench.choose(runner, ["words"], rows=[5], repair="yes").frames[0].replies["words"][0]
    check_reply(bench, with_adapter(bench, training.path), 5, "words", 0, reply)
    form = bench.questions["words"].read(reply.text, bench.questions["words"].orders[0]).form
    from_pixels = Reading.of(runner, [[runner.pixels(bench.frames.picture(5))]]).log_likelihoods([form])
    np.testing.assert_allclose(from_pixels[0], reply.log_likelihoods, atol=2e-3)


def test_layout_and_projector_have_as_many_weights_and_only_layout_knows_where(checkpoint, tmp_path):
    bench, counts = Bench(checkpoint("smolvlm"), tmp_path), set()
    for kind in ("layout", "projector"):
        weights = add_adapter(runner := bench.runner(), AdapterShape(kind=kind, rank=3))
        counts.add(sum(weight.numel() for weight in weights.values()))
        nn.init.normal_(weights["up.weight"])
        bench.tokens(runner)
        tokens = torch.randn(1, 4, 32)
        assert torch.allclose(runner.residual(tokens.flip(1)).flip(1), runner.residual(tokens), atol=1e-5) == (
            kind == "projector"
        )
        if kind == "layout":
            corners = torch.tensor([[-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]])
            torch.testing.assert_close(runner.residual.places, corners, atol=0.02, rtol=0)
    assert counts == {4 * 3 * 32}


@pytest.mark.parametrize(("images", "shuffled"), [(1, False), (2, False), (1, True)])
def test_the_probe_is_a_ridge_regression_on_the_training_frames_and_stays_frozen(
    checkpoint, tmp_path, images, shuffled
):
    bench = Bench(checkpoint("smolvlm"), tmp_path, photos=12, images=images)
    (training := bench.training("combined", rank=0, epochs=1, shuffled_labels=shuffled)).run()
    facts, weights = read_adapter(training.path)
    assert {name for name in weights if "lora_" not in name} == {"probe.weight", "probe.bias", "readout.weight"}
    tokens = training.tokens._tokens(range(48))[:, 0, -len(facts.places) :].double().numpy()
    centred = tokens - tokens.mean(1, keepdims=True)
    placed = np.einsum("ftw,ta->ftaw", centred / centred.std((1, 2), keepdims=True), facts.places)
    content = tokens / np.sqrt(np.square(tokens).mean(2, keepdims=True))
    moments = np.c_[content.mean(1), placed.mean(1).reshape(48, -1)]
    scaled, labels = StandardScaler().fit(moments[:44]).transform(moments), np.eye(4)[training.lessons.right[0][:44]]
    by_photo = PredefinedSplit(np.arange(44) // 4)
    ridge = RidgeCV(ALPHAS, cv=by_photo, scoring="neg_mean_squared_error").fit(scaled[:44], labels)
    found = (moments @ weights["probe.weight"].T + weights["probe.bias"]) / readout.SHARPNESS
    np.testing.assert_allclose(found, ridge.predict(scaled), atol=2e-3)
    assert (found.std() < 0.05) == shuffled


def test_training_resumes_to_the_same_weights_past_a_damaged_state(checkpoint, tmp_path, monkeypatch):
    bench = Bench(checkpoint("smolvlm"), tmp_path, photos=7)
    training = partial(bench.training, "combined", anchors=[*UNRELATED, "How?"], anchor_weight=2)
    (unbroken := training("unbroken")).run()
    monkeypatch.setattr(repair, "SAVE_SECONDS", 0)
    for last in (4, 5):
        broken = training()
        learn = broken._learn
        broken._learn = lambda *given: learn(*given) if broken.facts.steps < last else 1 / 0  # noqa: B023
        with pytest.raises(ZeroDivisionError):
            broken.run()
    overwrite(broken._saved, broken._saved.stat().st_size - 500, bytes(400))
    resumed, steps = training(), []
    learn = resumed._learn
    resumed._learn = lambda *given: steps.append(resumed.facts.steps) or learn(*given)
    resumed.run()
    assert steps == [4, 5]
    assert read_adapter(resumed.path)[0] == read_adapter(unbroken.path)[0]
    np.testing.assert_equal(read_adapter(resumed.path)[1], read_adapter(unbroken.path)[1])
    assert not list(tmp_path.glob(".*.partial"))
    overwrite(resumed.path, resumed.path.stat().st_size - 100, bytes(50))
    with pytest.raises(StudyError, match="damaged"):
        read_adapter(resumed.path)


def test_shuffled_labels_stay_balanced_within_each_photo(checkpoint, tmp_path):
    right = Bench(checkpoint("smolvlm"), tmp_path, photos=30).training("layout", shuffled_labels=True).lessons.right[0]
    assert (np.sort(right.reshape(-1, 4)) == range(4)).all()
    assert 0.1 < np.mean(right.reshape(-1, 4) == range(4)) < 0.4


@pytest.mark.parametrize("bits", ["4bit", "8bit"])
@pytest.mark.parametrize("kind", ["llm", "layout"])
def test_a_quantised_language_model_is_repaired(checkpoint, tmp_path, kind, bits):
    pytest.importorskip("bitsandbytes")
    bench = Bench(checkpoint("smolvlm"), tmp_path, quantize=bits)
    (training := bench.training(kind, validation=[0, 1, 2, 3], epochs=4, learning_rate=0.005)).run()
    epochs = read_adapter(training.path)[0].epochs
    assert epochs[-1].validation_loss < epochs[0].train_loss - 0.05
    load_adapter(runner := bench.runner(), training.path)
    assert bench.choose(runner, ["words"]).frames != bench.choose(questions=["words"]).frames


@pytest.mark.parametrize("kind", ["llm", "layout"])
def test_harm_is_the_divergence_between_the_two_plain_models(checkpoint, tmp_path, kind):
    bench = Bench(checkpoint("smolvlm"), tmp_path)
    (training := bench.training(kind)).run()
    load_adapter(runner := bench.runner(), training.path)
    frames = bench.choose(runner, ["words"], harm=["Who?"], repair="yes").frames
    assert [bool(frame.changes) for frame in frames] == [True, False, True, False]
    change, (inputs, processor) = frames[2].changes["Who?"], bench.plain_inputs(4, "Who?")
    models, length = (plain_model(bench.checkpoint), with_adapter(bench, training.path)), inputs["input_ids"].shape[1]
    answers = [model.generate(**inputs, do_sample=False, max_new_tokens=16)[:, length:] for model in models]
    assert [change.before, change.after] == [
        processor.decode(each[0], skip_special_tokens=True).strip() for each in answers
    ]
    before, after = (
        model(**extended(inputs, answers[0])).logits[0, length - 1 : -1].log_softmax(-1) for model in models
    )
    divergence = nn.functional.kl_div(after, before, log_target=True, reduction="batchmean").item()
    assert change.divergence == pytest.approx(divergence, rel=1e-3)


@pytest.mark.parametrize(("name", "packs"), [*((name, True) for name in IMAGE_TEXT), ("smolvlm", False)])
def test_packed_questions_and_anchors_have_the_loss_of_separate_plain_passes(
    checkpoint, tmp_path, monkeypatch, name, packs
):
    bench = Bench(checkpoint(name), tmp_path)
    assert packing.can_pack(bench.runner())
    monkeypatch.setattr(packing, "can_pack", lambda runner: packs)
    training = bench.training("combined", wordings=[bench.questions["lettered"]], anchors=UNRELATED, anchor_weight=3)
    for weight in training.weights.values():
        nn.init.normal_(weight, std=0.2)
    stored = {key: each.detach().numpy() for key, each in training.weights.items()}
    training.path.write_bytes(adapter_bytes(training.facts, stored))
    base, repaired = plain_model(bench.checkpoint), with_adapter(bench, training.path)

    def along(model, row, exchange):
        inputs, _ = bench.plain_inputs(row, "?")
        length = int((inputs["input_ids"][0] == model.config.image_token_id).nonzero().max()) + 1
        start = {
            key: each[:, :length] if each.shape == inputs["input_ids"].shape else each for key, each in inputs.items()
        }
        logits = model(**extended(start, torch.tensor([exchange.question + exchange.answer[:-1]]))).logits
        return logits[0, -len(exchange.answer) :].log_softmax(-1)

    answers, divergence = 0, 0
    for row in (rows := [1, 6]):
        for each in training.lessons.of(row, 1):
            answers += (
                nn.functional.nll_loss(along(repaired, row, each), torch.tensor(each.answer), reduction="sum") / 2
            )
        for each, _ in training.anchors[row]:
            before, after = (along(model, row, each) for model in (base, repaired))
            assert before.argmax(dim=1).tolist() == each.answer
            divergence += nn.functional.kl_div(after, before, log_target=True, reduction="batchmean") / 2
    found = training.loss(training.tokens.prompt("?"), rows, 1)
    assert divergence > 0.001
    torch.testing.assert_close(tuple(found), (answers, divergence), rtol=2e-3, atol=1e-4)


def test_anchors_hold_unrelated_answers_in_place(checkpoint, tmp_path):
    bench, divergences = Bench(checkpoint("smolvlm"), tmp_path), []
    for weight in (1e-6, 100):
        settings = {"anchors": UNRELATED, "anchor_weight": weight, "epochs": 12, "learning_rate": 0.005}
        (training := bench.training("combined", validation=[0, 1, 2, 3], **settings)).run()
        divergences.append(training.facts.epochs[-1].validation_divergence)
    assert divergences[1] < divergences[0] / 3


def test_built_in_wordings_have_the_right_answers_and_are_in_no_test():
    study = Study(models={"m": {"checkpoint": "x", "choose": "s", "repairs": "llm"}}, sets={"s": TURNS})
    on_set = SetQuestions(study, study.models["m"], study.sets["s"], [0.0, 90.0, 180.0, 270.0])
    wordings = other_wordings(on_set, "")
    at_90 = [each.options[each.right[1]] for each in wordings]
    assert at_90 == ["right"] * 3 + ["90"] * 4 + ["no", "yes", "no"]
    tested = [order.prompt for each in on_set.asked().values() for order in each.orders]
    trained = [*ANCHORS, *(order.prompt for each in wordings for order in each.orders)]
    assert not {re.split("[?:]", each)[0] for each in [*tested, *study.repair.harm, contents.QUESTION]} & {
        re.split("[?:]", each)[0] for each in trained
    }


def test_a_photos_class_is_one_of_four_distinct_options():
    shown = [f"thing {'abcdefg'[row % 7]}" for row in range(50)]
    for row, question in contents.content_questions(shown, np.arange(50), 0).items():
        assert (question.options[0], len(set(question.options)), len(question.orders)) == (shown[row], 4, 4)
    with pytest.raises(StudyError, match="in words"):
        contents.content_questions(["577", "138"], np.arange(2), 0)
