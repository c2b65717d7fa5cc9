"""Choices, traces and repairs on stored image tokens, against each family's own forward pass."""

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image
from torch import nn

from orientprobe.config.study import Study
from orientprobe.jobs.place import Place, Stored
from orientprobe.models.adapters import add_adapter
from orientprobe.models.image_tokens import StoredTokens
from orientprobe.stages.choose.questions import SetQuestions
from orientprobe.stages.choose.result import Chosen
from orientprobe.stages.choose.run import choose
from orientprobe.stages.choose.spec import Choose
from orientprobe.stages.extract.run import extract
from orientprobe.stages.repair import run as repair
from orientprobe.stages.repair.spec import Repair
from orientprobe.stimuli.frames import Frames
from orientprobe.storage.adapters import AdapterShape
from orientprobe.storage.embeddings import Embeddings
from orientprobe.storage.journal import Journal
from tests.checkpoints import IMAGE_TEXT
from tests.helpers import many_photos, recipes
from tests.models.test_language import load, plain_likelihood, plain_model

QUESTIONS = {
    "lettered": {"prompt": "Turn, {direction}? {options}", "option": "{angle}", "max_new_tokens": 3},
    "words": {"prompt": "Top?", "letters": False, "max_new_tokens": 3}
    | {"options": {0: "up", 90: "right", 180: "down", 270: "left"}},
}
TURNS = {"kind": "whole", "image": "photos", "size": 56, "angles": [0, 90, 180, 270]}


class Bench:
    """A few photos at four turns, with their tokens stored."""

    def __init__(self, checkpoint, folder, photos=2, **setup):
        self.checkpoint, self.folder, self.setup = checkpoint, folder, {"images": 1} | setup
        many_photos(folder, photos)
        self.recipe = recipes(TURNS, folder)["1"]
        self.frames, runner = Frames(self.recipe), load(checkpoint, **self.setup | {"prompt": None, "quantize": None})
        runner.keeps_tokens = True
        extract(runner, self.frames, ["encoder"], folder / "tokens.h5", "key", 3, ["mean"])
        self.embeddings = Embeddings(folder / "tokens.h5")
        study = Study(models={"m": {"checkpoint": "x"}}, sets={"s": TURNS}, questions=QUESTIONS)
        self.questions = SetQuestions(study, study.models["m"], study.sets["s"], [0, 90, 180, 270]).asked()

    def runner(self, **more):
        return load(self.checkpoint, **self.setup | {"prompt": ""} | more)

    def tokens(self, runner=None):
        return StoredTokens(runner or self.runner(), self.embeddings, self.recipe.size)

    def spec(self, kind, /, **fields):
        place = Place(role="trained", model="m", set="s", scale="1")
        shared = {"setup": {"folder": ""}, "tokens": Stored(place=place, key="key"), "seed": 0}
        return kind(place=place, recipe=self.recipe, **shared | fields)

    def choose(self, runner=None, questions=QUESTIONS, **fields):
        fields = {"rows": [0, 1, 4, 6], "batch_size": 3} | fields
        spec = self.spec(Choose, questions=[self.questions[name] for name in questions], **fields)
        choose(self.tokens(runner), spec, self.folder / "chosen.json")
        return Chosen.load(self.folder / "chosen.json")

    def training(self, kind, name="adapter", **fields):
        rows = list(range(len(self.frames)))
        fields = {"train": rows[:-4], "validation": rows[-4:], "epochs": 2, "learning_rate": 0.02, "rank": 4} | fields
        if kind == "combined":
            fields |= {"llm_rank": 2, "llm_learning_rate": fields["learning_rate"], "classes": [4]}
        spec = self.spec(Repair, **{"kind": kind, "questions": [self.questions["words"]]} | fields)
        return repair.Training(self.tokens(), spec, self.folder / f"{name}.safetensors")

    def plain_inputs(self, row, prompt):
        processor = hf.AutoProcessor.from_pretrained(self.checkpoint)
        pictures = (
            [] if row is None else [self.frames.reference(row), self.frames.picture(row)][-self.setup["images"] :]
        )
        content = [{"type": "image"}] * len(pictures) + [{"type": "text", "text": prompt}]
        text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        options = {"do_image_splitting": False} if "Idefics" in type(processor).__name__ else {}
        images = list(map(Image.fromarray, pictures)) or None
        return processor(text=text, images=images, return_tensors="pt", **options), processor


def check_reply(bench, model, row, name, order, reply):
    question = bench.questions[name]
    inputs, processor = bench.plain_inputs(row, question.orders[order].prompt)
    said = model.generate(**inputs, do_sample=False, max_new_tokens=3)[0, inputs["input_ids"].shape[1] :]
    assert reply.text == processor.decode(said, skip_special_tokens=True)
    form = question.read(reply.text, question.orders[order]).form
    expected = [plain_likelihood(model, processor, inputs, form.lead, each) for each in form.spellings]
    np.testing.assert_allclose(reply.log_likelihoods, expected, atol=2e-3)


@pytest.mark.parametrize(("name", "images"), [*((name, 1) for name in IMAGE_TEXT), ("qwen3", 2), ("internvl", 2)])
def test_choices_equal_the_whole_models(checkpoint, tmp_path, name, images):
    bench = Bench(checkpoint(name), tmp_path, images=images)
    runner = bench.runner()
    chosen = bench.choose(runner)
    assert runner.tiles.encoded == 1  # a blank frame, whatever the number of frames and questions
    check_reply(bench, plain_model(checkpoint(name)), 4, "lettered", 3, chosen.frames[2].replies["lettered"][3])
    check_reply(bench, plain_model(checkpoint(name)), 6, "words", 0, chosen.frames[3].replies["words"][0])
    check_reply(bench, plain_model(checkpoint(name)), None, "lettered", 1, chosen.no_image["lettered"][1])


def test_choosing_resumes(checkpoint, tmp_path, monkeypatch):
    bench, append, asked = Bench(checkpoint("smolvlm"), tmp_path), Journal.append, []
    unbroken = bench.choose()

    def fail_once(journal, frames):
        asked.append([frame.row for frame in frames])
        if len(asked) == 2:
            raise KeyboardInterrupt
        append(journal, frames)

    monkeypatch.setattr(Journal, "append", fail_once)
    with pytest.raises(KeyboardInterrupt):
        bench.choose()
    assert bench.choose() == unbroken
    assert asked == [[0, 1, 4], [6], [6]]


@pytest.mark.parametrize("name", ["qwen3", "gemma3"])
def test_shuffling_keeps_each_images_tokens_and_comes_after_the_adapter(checkpoint, tmp_path, name):
    bench = Bench(checkpoint(name), tmp_path, images=2)
    nn.init.normal_(add_adapter(runner := bench.runner(), AdapterShape(kind="layout", rank=2))["up.weight"])
    tokens = bench.tokens(runner)
    plain, shuffled = (tokens.inputs([0, 5], seed)["mm_encoder_outputs"]["image"].pooler_output for seed in (None, 1))
    assert not torch.equal(torch.cat(list(plain)), torch.cat(list(shuffled)))
    for before, after in zip(plain, shuffled, strict=True):
        assert sorted(before.tolist()) == sorted(after.tolist())
