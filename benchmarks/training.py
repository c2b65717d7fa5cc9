"""Steps of a repair's LoRA, with its questions and anchors. Both sides start from stored image tokens."""

from pathlib import Path

import torch
import transformers as hf
from peft import LoraConfig, get_peft_model
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from benchmarks.choices import PICTURES
from benchmarks.harness import Prepared, agree, measure, report
from benchmarks.models import DEVICE, SMOLVLM, _weights
from orientprobe.checkpoints.setup import Setup
from orientprobe.config.study import Study
from orientprobe.jobs.place import NOWHERE
from orientprobe.models.image_tokens import StoredTokens
from orientprobe.models.packing import Exchange, after_image
from orientprobe.models.runner import Runner
from orientprobe.stages.choose.questions import SetQuestions
from orientprobe.stages.extract.run import extract
from orientprobe.stages.repair.run import Training
from orientprobe.stages.repair.spec import Repair
from orientprobe.stages.repair.wordings import ANCHORS, other_wordings
from orientprobe.stimuli.frames import Frames
from orientprobe.storage.embeddings import Embeddings
from tests.helpers import recipes

ANCHOR_WEIGHT, RANK = 6, 8
ROWS = list(range(8))


def _training(folder: Path) -> Training:
    """With weights that have moved already, so that the anchors count."""
    pictures = PICTURES | {"image": PICTURES["image"][:2]}
    setup, recipe = Setup(folder=_weights(SMOLVLM), device=DEVICE, dtype="float32"), recipes(pictures, folder)["1"]
    if not (stored := folder / "training.h5").exists():
        (tower := Runner.load(setup)).keeps_tokens = True
        extract(tower, Frames(recipe), ["encoder"], stored, "benchmark", None, ["mean"])
    study = Study.model_validate({"models": {"m": {"checkpoint": SMOLVLM}}, "sets": {"s": pictures}})
    wordings = other_wordings(SetQuestions(study, study.models["m"], study.sets["s"], pictures["angles"]), "")
    spec = Repair(
        place=NOWHERE, recipe=recipe, setup=setup, tokens=None, kind="llm", questions=wordings, train=ROWS,
        validation=[], rank=RANK, epochs=1, learning_rate=1, seed=0, anchors=list(ANCHORS), anchor_weight=ANCHOR_WEIGHT,
    )  # fmt: skip
    assert recipe.size
    training = Training(
        StoredTokens(Runner.load(setup.but(prompt="")), Embeddings(stored), recipe.size), spec, folder / "adapter"
    )
    for weight in training.weights.values():
        torch.nn.init.normal_(weight, std=0.01)
    return training


def _ours(folder: Path) -> Prepared:
    training = _training(folder)
    return lambda: training.set_gradients(ROWS, 1)


def _plain_loop(folder: Path) -> Prepared:
    """One sequence for each question, in padded batches. The base model's logits come from a second pass."""
    ours = _training(folder)
    runner, start = ours.tokens.runner, ours.tokens.prompt("?")
    base = hf.AutoModelForImageTextToText.from_pretrained(_weights(SMOLVLM), dtype=torch.float32).to(runner.device)
    layers = sorted({name.partition(".lora_")[0] for name in ours.weights})
    model = get_peft_model(base, LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=layers))
    for name, weight in ours.weights.items():
        base.get_parameter(name).data.copy_(weight)
    image = start.ids[: after_image(runner, start)]

    def logits(rows: list[int], exchanges: list[Exchange]) -> list[torch.Tensor]:
        texts = [torch.tensor(image + question + answer[:-1]) for question, answer in exchanges]
        ids = pad_sequence(texts, batch_first=True).to(runner.device)
        found = model(input_ids=ids, use_cache=False, **ours.tokens.inputs(rows)).logits
        return [
            each[len(text) - len(exchange.answer) : len(text)].log_softmax(-1)
            for each, text, exchange in zip(found, texts, exchanges, strict=True)
        ]

    def work() -> float:
        model.zero_grad()
        total = 0.0
        for rows in (ROWS[:4], ROWS[4:]):
            twice = [row for row in rows for _ in range(2)]
            lessons = [each for row in rows for each in ours.lessons.of(row, 1)]
            anchors = [each.exchange for row in rows for each in ours.anchors[row]]
            with torch.no_grad(), model.disable_adapter():
                expected = logits(twice, anchors)
            losses = [
                functional.nll_loss(found, torch.tensor(lesson.answer, device=found.device), reduction="sum")
                for found, lesson in zip(logits(twice, lessons), lessons, strict=True)
            ]
            losses += [
                ANCHOR_WEIGHT * functional.kl_div(found, before, log_target=True, reduction="batchmean")
                for found, before in zip(logits(twice, anchors), expected, strict=True)
            ]
            (loss := torch.stack(losses).sum() / 2 / len(ROWS)).backward()
            total += loss.item()
        return total

    return work


def training(folder: Path) -> None:
    ours, theirs = measure(_ours, folder), measure(_plain_loop, folder)
    agreement = agree(abs(ours.result - theirs.result), 1e-3, " nats")
    report("A step of 8 frames with 4 questions each, SmolVLM", "a plain PEFT loop", ours, theirs, 2.5, agreement)
