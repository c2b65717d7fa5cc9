"""What lets a large model be repaired: gradient checkpointing, loss scaling, and knowing the memory beforehand."""

import json

import pytest
import torch

from orientprobe.checkpoints.checkpoint import SHIPPED
from orientprobe.checkpoints.facts import Facts
from orientprobe.checkpoints.setup import Setup
from orientprobe.config import limits
from orientprobe.jobs.costs import Machine, Work, model_cost
from orientprobe.stages.check import run as checking
from orientprobe.stages.repair import run as repair
from orientprobe.stages.repair.loss import Loss
from orientprobe.storage.adapters import AdapterShape
from orientprobe.study.plan_table import describe_plan
from tests.helpers import CAT, recipes, stimuli
from tests.stages.test_choose import Bench


def gradients(training):
    """With the bytes that the backward pass kept, besides weights."""
    kept, weights = {}, {each.data_ptr() for each in training.tokens.runner.model.parameters()}

    def keep(tensor):
        kept[tensor.data_ptr()] = tensor.nbytes
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        training.set_gradients([0, 1, 2], 1)
    found = torch.cat([weight.grad.flatten() for weight in training.weights.values()])
    return found, sum(size for place, size in kept.items() if place not in weights)


@pytest.mark.parametrize(("name", "kind"), [("llava16", "llm"), ("qwen3", "layout"), ("smolvlm", "layout")])
def test_recomputing_layers_gives_the_same_gradients_from_less_memory(checkpoint, tmp_path, monkeypatch, name, kind):
    bench = Bench(checkpoint(name), tmp_path)
    expected, all_kept = gradients(bench.training(kind, anchors=["Who?"], anchor_weight=1))
    monkeypatch.setattr(limits, "MOST_KEPT_BYTES", 0)
    found, kept = gradients(bench.training(kind, anchors=["Who?"], anchor_weight=1))
    torch.testing.assert_close(found, expected)
    assert expected.norm() > 0
    assert kept < all_kept / 3


def test_float16_keeps_small_gradients_and_retakes_a_step_that_overflows(checkpoint, tmp_path, monkeypatch):
    def small_gradients(dtype):
        training = Bench(checkpoint("llava15"), tmp_path, dtype=dtype).training("layout")
        loss = training.loss
        training.loss = lambda *given, **more: Loss(
            *(1e-5 * each for each in loss(*given, **more))
        )  # like a real model's
        return gradients(training)[0]

    expected = small_gradients("float32")
    assert (small_gradients("float16") - expected).norm() < 0.02 * expected.norm()
    monkeypatch.setattr(repair, "FLOAT16_LOSS_SCALE", 1.0)
    assert (small_gradients("float16") - expected).norm() > 0.1 * expected.norm()

    monkeypatch.setattr(repair, "FLOAT16_LOSS_SCALE", 2.0**24)
    (training := Bench(checkpoint("llava15"), tmp_path, dtype="float16").training("layout")).run()
    assert 1 < training.loss_scale < 2**24
    assert all(state["step"] == training.facts.steps for state in training.optimiser.state.values())


@pytest.mark.parametrize("kind", ["layout", "llm"])
def test_the_check_trains_and_names_a_repair_that_does_not_fit(checkpoint, tmp_path, monkeypatch, kind):
    def full(*_):
        raise torch.OutOfMemoryError

    setup, pictures = Setup(folder=str(checkpoint("qwen")), prompt="", dtype="float32"), stimuli(tmp_path, CAT)
    assert checking.check(setup, pictures, ["encoder"], trains=AdapterShape(kind=kind, rank=4)).problem == ""
    monkeypatch.setattr(torch.autograd, "grad", full)
    problem = checking.check(setup, pictures, ["encoder"], trains=AdapterShape(kind=kind, rank=4)).problem
    assert problem.startswith(f"Training the repair '{kind}' on one frame does not fit")


def test_the_plan_says_what_card_a_repair_needs(tmp_path):
    shipped = json.loads(SHIPPED.read_text())
    facts = Facts(**next(facts for slug, facts in shipped.items() if "v1.6" in slug))
    shapes = max(facts.views.values(), key=lambda view: view.prompt_tokens)
    machine, recipe = Machine(gpu=True, cores=8), recipes(CAT, tmp_path)["1"]

    def cost(**work):
        return model_cost(machine, "m", "float16", facts, shapes, recipe, Work(1, **work))

    assert cost().gpu_bytes < 3e9
    assert 2 * facts.parameters < cost(prompts=1, trains=True).gpu_bytes < 40e9
    assert cost(prompts=1, trains=True, quantize="4bit").gpu_bytes < 24e9
    largest = cost(prompts=1, trains=True)
    anchored = cost(prompts=1, trains=True, anchor_states=16 * 50_000)  # whose states alone take 13 GB
    assert anchored.memory_mb > largest.memory_mb + 39_000
    assert anchored.gpu_bytes == largest.gpu_bytes
    moments_mb = 50_000 * 3 * facts.language_width * 4 / 1e6
    assert cost(prompts=1, trains=True, probe_frames=50_000).memory_mb > largest.memory_mb + 2 * moments_mb
    assert f"{largest.gpu_bytes / 1e9:.0f} GB (m)" in describe_plan(
        [("m", cost()), ("m", largest)], {"m": "x"}, machine
    )
