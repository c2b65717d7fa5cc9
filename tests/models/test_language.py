"""Answers, likelihoods and steering against plain transformers."""

import numpy as np
import pytest
import torch
import transformers as hf

from orientprobe.answers.forms import Form, angle_form
from orientprobe.answers.parse import parse_angle
from orientprobe.checkpoints.setup import Setup
from orientprobe.config.study import ProbeSettings
from orientprobe.core.angles import from_plane, wrap
from orientprobe.models.batching import Feed
from orientprobe.models.language import Reading
from orientprobe.models.runner import Runner
from orientprobe.models.taps import resolve_taps
from orientprobe.probing.probe import fit_folds, primal_weights
from orientprobe.probing.splits import random_fold
from orientprobe.stages.ask.run import ask
from orientprobe.stages.ask.spec import Question
from orientprobe.stages.steer.run import likelihoods_with, steer
from orientprobe.stages.steer.steps import steering_steps
from orientprobe.storage.answers import AnswerWriter, read_answers
from tests.checkpoints import IMAGE_TEXT, PAPER
from tests.helpers import CAT, overwrite, stimuli
from tests.models.test_models import PROMPT, WIDE, plain_inputs, run_extract

CANDIDATES = [5, 135]
FORM = Form(" ", ("5", "135"))


def load(folder, **setup):
    return Runner.load(
        Setup(folder=str(folder), **{"images": 2, "prompt": PROMPT, "dtype": "float32", "device": "cpu"} | setup)
    )


def run_ask(runner, pictures, path, batch_size, rows=range(5), **question):
    ask(
        runner,
        pictures,
        Question(rows=list(rows), candidates=CANDIDATES, max_new_tokens=6, **question),
        path,
        "settings",
        batch_size,
    )
    return read_answers(path)


def plain_model(folder):
    return hf.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)


@torch.no_grad()
def plain_answer(folder, pictures, row):
    model = plain_model(folder)
    inputs, processor = plain_inputs(folder, pictures, row, 2)
    length = inputs["input_ids"].shape[1]
    text = processor.decode(
        model.generate(**inputs, do_sample=False, max_new_tokens=6)[0, length:], skip_special_tokens=True
    )
    form = angle_form(text, CANDIDATES, " ")
    return text.strip(), [plain_likelihood(model, processor, inputs, form.lead, each) for each in form.spellings]


def extended(inputs, tokens):
    longer = dict(inputs)
    for key in (key for key in inputs if key.endswith(("_ids", "attention_mask")) and "pixel" not in key):
        tail = tokens if key == "input_ids" else torch.full_like(tokens, key == "attention_mask")
        longer[key] = torch.cat([inputs[key], tail], dim=1)
    return longer


@torch.no_grad()
def plain_likelihood(model, processor, inputs, lead, spelling):
    """From one whole forward pass."""
    tokenizer = processor.tokenizer
    answer = tokenizer(lead + spelling, add_special_tokens=False, return_tensors="pt")["input_ids"]
    given = len(tokenizer(lead.rstrip(" "), add_special_tokens=False)["input_ids"])
    found = model(**extended(inputs, answer)).logits[0, inputs["input_ids"].shape[1] - 1 :].log_softmax(-1)
    total = found[:-1].gather(1, answer.T)[given:].sum()
    if spelling[-1].isdigit():
        digits = [tokenizer.convert_tokens_to_ids(digit) for digit in "0123456789"]
        total += (1 - found[-1, digits].exp().sum()).log()
    return total.item()


@pytest.mark.parametrize("name", IMAGE_TEXT)
def test_answers_equal_plain_generation_at_any_batch_size(checkpoint, tmp_path, name):
    pictures, runner = stimuli(tmp_path, WIDE), load(checkpoint(name))
    alone, batched = (run_ask(runner, pictures, tmp_path / f"{size}.jsonl", size) for size in (1, 3))
    assert [answer.text for answer in alone] == [answer.text for answer in batched]
    for row in (1, 4):
        text, likelihoods = plain_answer(checkpoint(name), pictures, row)
        assert (batched[row].angle, batched[row].prompt, batched[row].text) == (72 * row, PROMPT, text)
        np.testing.assert_allclose(batched[row].log_likelihoods, likelihoods, atol=2e-3)


@pytest.mark.parametrize("name", IMAGE_TEXT)
def test_each_frame_is_scored_after_its_own_lead(checkpoint, tmp_path, name):
    pictures, runner = stimuli(tmp_path, WIDE), load(checkpoint(name))
    feed, model = Feed(runner, pictures, runner.keep_reference), plain_model(checkpoint(name))
    numbers, words = Form(" It is ", ("1", "18", "180")), Form("**", ("A", "top", "Left"))
    forms = [numbers, words, numbers, Form(" ", ("0", "90", "B"))]
    found = Reading.of(runner, [feed.prepare(row).images for row in range(4)]).log_likelihoods(forms)
    for row in (1, 2):
        inputs, processor = plain_inputs(checkpoint(name), pictures, row, 2)
        expected = [plain_likelihood(model, processor, inputs, forms[row].lead, each) for each in forms[row].spellings]
        np.testing.assert_allclose(found[row], expected, atol=2e-3)


def test_the_likeliest_angle_is_the_one_that_smolvlm_says(real_checkpoint, tmp_path):
    """It says "180.", for which "180 degrees" is no stand-in."""
    prompt = "By how many degrees is this image rotated clockwise: 0, 90, 180 or 270?"
    runner = load(real_checkpoint("HuggingFaceTB/SmolVLM-256M-Instruct"), images=1, prompt=prompt, dtype="auto")
    pictures = stimuli(tmp_path, CAT | {"size": 128, "angles": {"stop": 360, "step": 45}})
    question = Question(rows=[0, 2, 4, 6], candidates=[0, 90, 180, 270], max_new_tokens=8)
    ask(runner, pictures, question, tmp_path / "a.jsonl", "settings")
    for answer in read_answers(tmp_path / "a.jsonl"):
        said = answer.log_likelihoods[answer.candidates.index(parse_angle(answer.text).stated)]
        assert said > max(answer.log_likelihoods) - 0.3  # bfloat16 can tie two first digits
        assert np.exp(answer.log_likelihoods).sum() > 0.25


def test_sampling_follows_the_seed_not_the_batch(checkpoint, tmp_path):
    pictures, runner = stimuli(tmp_path, WIDE), load(checkpoint("smolvlm"))
    alone, batched, other = (
        [
            answer.text
            for answer in run_ask(runner, pictures, tmp_path / f"{size}.jsonl", size, temperature=1, seed=seed)
        ]
        for size, seed in ((1, 0), (3, 0), (4, 1))
    )
    assert alone == batched != other


@pytest.mark.parametrize(("zeroed", "encoded"), [(False, 2), (True, 4)])
def test_asking_resumes_after_a_torn_write(checkpoint, tmp_path, monkeypatch, zeroed, encoded):
    pictures, append = stimuli(tmp_path, WIDE), AnswerWriter.append
    unbroken = run_ask(load(checkpoint("smolvlm")), pictures, tmp_path / "a.jsonl", 2)

    def tear(writer, answers):
        if answers[0].row == 4:
            writer._write(b'{"angle": 28')
            raise KeyboardInterrupt
        append(writer, answers)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(AnswerWriter, "append", tear)
        run_ask(load(checkpoint("smolvlm")), pictures, tmp_path / "b.jsonl", 2)
    if zeroed:  # in the second batch
        overwrite(partial := next(tmp_path.glob(".b.*.partial")), partial.stat().st_size - 300, bytes(100))
    runner = load(checkpoint("smolvlm"))
    assert run_ask(runner, pictures, tmp_path / "b.jsonl", 2) == unbroken
    assert runner.tiles.encoded == encoded  # the reference, and the frames that were not stored


@pytest.mark.parametrize("bits", ["4bit", pytest.param("8bit", marks=pytest.mark.slow)])
def test_quantising_smolvlm_spares_its_vision_side(real_checkpoint, tmp_path, bits):
    bitsandbytes = pytest.importorskip("bitsandbytes")
    folder, pictures = real_checkpoint("HuggingFaceTB/SmolVLM-256M-Instruct"), stimuli(tmp_path, WIDE)
    setup = {"images": 1, "dtype": "auto", "prompt": "What animal is this?"}
    quantised, plain = load(folder, quantize=bits, **setup), load(folder, **setup | {"prompt": None})
    kinds = (bitsandbytes.nn.Linear4bit, bitsandbytes.nn.Linear8bitLt)
    changed = [name for name, module in quantised.model.named_modules() if isinstance(module, kinds)]
    assert len(changed) == 30 * 7
    assert all("text_model" in name for name in changed)
    features = []
    for runner in (quantised, plain):
        feed = Feed(runner, pictures, runner.keep_reference)
        taps = resolve_taps(runner.family, runner.model, ["projector"])
        features.append(runner.features([feed.prepare(0).images], taps))
    assert torch.equal(features[0]["projector"], features[1]["projector"])
    assert "cat" in run_ask(quantised, pictures, tmp_path / "a.jsonl", 1, rows=[0])[0].text.lower()


@pytest.mark.parametrize("tap_name", ["encoder", "projector"])
@pytest.mark.parametrize("name", [*PAPER, "smolvlm"])
def test_a_whole_swap_gives_the_other_frame_and_a_zero_step_nothing(checkpoint, tmp_path, name, tap_name):
    pictures, runner = stimuli(tmp_path, WIDE), load(checkpoint(name))
    taps = resolve_taps(runner.family, runner.model, [tap_name])
    feed = Feed(runner, pictures, lambda images: runner.prime(images, taps))
    feed.prime(1)
    frames = [feed.prepare(row).images for row in (1, 3)]
    features = [runner.features([frame], taps)[tap_name] for frame in frames]
    expected = [Reading.of(runner, [frame]).log_likelihoods([FORM])[0] for frame in frames]
    assert (expected[0] - expected[1]).abs().max() > 2e-3
    for given, wanted in zip(features, expected, strict=True):
        torch.testing.assert_close(
            likelihoods_with(runner, frames[0], taps[tap_name], given, FORM), wanted, atol=2e-4, rtol=0
        )


def test_the_step_is_the_shortest_that_makes_the_probe_read_the_other_angle(checkpoint, tmp_path):
    pictures = stimuli(tmp_path, CAT)
    embeddings, _ = run_extract(checkpoint("smolvlm"), pictures, tmp_path / "a.h5", images=2)
    features, labels = embeddings.features["encoder"][:], embeddings.labels
    probes = fit_folds(features, labels.angle, [random_fold(labels.angle, labels.photo, ProbeSettings())])
    plan, weights = steering_steps(features, labels, probes, 4, 0), primal_weights(features, probes[0])
    for (_, row, other), amounts in zip(plan.pairs, plan.amounts, strict=True):
        step = amounts @ plan.directions[0]
        before, after = weights.read(np.stack([features[row], features[row] + step * plan.deviations[0]]))
        assert abs(wrap(from_plane(after) - labels.angle[other])) < 1e-2
        shortest = np.linalg.lstsq(plan.directions[0].astype(float), [(after - before).real, (after - before).imag])[0]
        np.testing.assert_allclose(step, shortest, atol=1e-3)
    results = steer(
        load(checkpoint("smolvlm")), pictures, "encoder", plan.model_copy(update={"amounts": 0 * plan.amounts}), 2, 0
    )
    assert all(result.probe == result.random == 0 != result.swap for result in results)
