"""What goes wrong on GPUs and with checkpoints as they are published, as far as a CPU can show it."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from orientprobe.checkpoints.setup import Setup
from orientprobe.core.errors import StudyError
from orientprobe.models import loading
from orientprobe.models.batching import Feed
from orientprobe.models.runner import Runner
from orientprobe.models.tiles import TileCache, first_equal
from orientprobe.stages.check.run import check
from tests.checkpoints import IMAGE_TEXT, LANGUAGE_SHARD, VISION_SHARD, build
from tests.helpers import CAT, PRETEND_CUDA, ROOT, many_photos, stimuli
from tests.models.test_gpu import assert_same_answers, steering
from tests.models.test_language import load, plain_answer, run_ask
from tests.models.test_models import PROMPT, WIDE, plain_features, run_extract

LOAD_ALL = """
import socket, sys
from orientprobe.checkpoints.setup import Setup
from orientprobe.models.runner import Runner
socket.socket.connect = lambda *_: sys.exit("a job reached for the network")
for folder in sys.argv[1:]:
    assert not Runner.load(Setup(folder=folder, prompt="?")).model.use_kernels
Runner.load(Setup(folder=folder, prompt="?", quantize="4bit"))
assert not sys.modules.get("kernels")
"""


def with_json(folder, copy, name, **changes):
    shutil.copytree(folder, copy, dirs_exist_ok=True)
    (copy / name).write_text(json.dumps(json.loads((copy / name).read_text()) | changes))
    return copy


@pytest.mark.slow
def test_no_job_fetches_a_kernel_even_online(checkpoint, tmp_path):
    asks_for_one = {"attn_implementation": "kernels-community/flash-attn2"}
    folders = [*map(checkpoint, IMAGE_TEXT), with_json(checkpoint("llava15"), tmp_path, "config.json", **asks_for_one)]
    environment = os.environ | PRETEND_CUDA | {"USE_HUB_KERNELS": "1"}
    done = subprocess.run([sys.executable, "-c", LOAD_ALL, *folders], env=environment, cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]


def test_a_gpus_twin_is_drawn_on_the_cpu(checkpoint, monkeypatch):
    family, handed = loading.read_family(checkpoint("qwen")), []
    expected = loading.untrained_model(family, torch.device("cpu"), torch.bfloat16, True, 7).state_dict()
    monkeypatch.setattr(loading, "_load", lambda _, weights, *__: handed.append(weights))
    loading.untrained_model(family, torch.device("cuda", 0), torch.bfloat16, True, 7)
    torch.testing.assert_close(handed[0], expected, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("cards", "free", "quantize", "expected"),
    [(4, 8, None, "cuda:0"), (4, 4, None, "auto"), (4, 1, "4bit", "cuda:0"), (1, 4, None, "cuda:0")],
)
def test_a_model_that_fits_one_card_stays_on_it(checkpoint, monkeypatch, cards, free, quantize, expected):
    family = loading.read_family(checkpoint("llava15"))
    weights = loading.empty_model(family, whole=True).num_parameters()
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free * weights, 0))
    assert loading.device_map(family, torch.device("cuda", 0), torch.float32, True, quantize) == expected


def fail_at(monkeypatch, moments):
    """Makes these calls of any linear layer, counted from 0, run out of memory. Returns the calls so far."""
    calls, forward = [], torch.nn.Linear.forward

    def failing(layer, given):
        calls.append(1)
        if len(calls) - 1 in moments:
            raise torch.OutOfMemoryError if len(calls) % 2 else RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")
        return forward(layer, given)

    monkeypatch.setattr(torch.nn.Linear, "forward", failing)
    return calls


@pytest.mark.parametrize("images", [pytest.param(1, marks=pytest.mark.slow), 2])
@pytest.mark.parametrize("stage", ["extract", "ask", "steer"])
def test_running_out_of_memory_at_any_point_changes_nothing(checkpoint, tmp_path, monkeypatch, stage, images):
    folder, pictures = checkpoint("smolvlm"), stimuli(tmp_path, WIDE)
    effects = steering(folder, tmp_path, images)

    def run(name):
        if stage == "steer":
            return effects(load(folder, images=images))
        if stage == "ask":
            return run_ask(load(folder, images=images), pictures, tmp_path / name, 4)
        taps = ["vision.1", "encoder", "llm.1"]
        stored, _ = run_extract(folder, pictures, tmp_path / name, taps, 4, images=images, prompt=PROMPT)
        return np.hstack([stored.features[tap][:] for tap in taps])

    with monkeypatch.context() as patch:
        calls = fail_at(patch, ())
        expected = run("unbroken")
    for moment in {0, 1, *np.linspace(5, len(calls) - 1, 7).astype(int).tolist()}:
        with monkeypatch.context() as patch:
            fail_at(patch, {moment})
            ours = run(str(moment))
        assert_same_answers(ours, expected) if stage == "ask" else np.testing.assert_allclose(ours, expected, atol=2e-3)
    fail_at(monkeypatch, range(10**6))
    with pytest.raises(StudyError, match=r"does not fit in the GPU's memory\. Set 'quantize"):
        run("never")


@pytest.mark.parametrize("seed", range(4))
def test_equal_tiles_are_found_and_turned_ones_are_not(seed):
    random = torch.Generator().manual_seed(seed)
    tile = torch.randn(8, 8, generator=random)
    kinds = torch.randint(4, (12,), generator=random).tolist()
    assert first_equal(torch.stack([tile.rot90(kind).flatten() for kind in kinds])) == list(map(kinds.index, kinds))


@pytest.mark.parametrize(
    "settings",
    [
        {"use_cache": False},
        {"repetition_penalty": 5.0, "no_repeat_ngram_size": 1, "suppress_tokens": list(range(200))},
        {"do_sample": True, "top_k": 2, "num_beams": 2, "min_new_tokens": 6, "cache_implementation": "static"},
    ],
)
def test_decoding_follows_our_config_alone(checkpoint, tmp_path, settings):
    pictures = stimuli(tmp_path, WIDE)
    folder = with_json(checkpoint("llava15"), tmp_path / "tuned", "generation_config.json", **settings)
    config = json.loads((folder / "config.json").read_text())
    config["text_config"]["use_cache"] = config["use_cache"] = False
    (folder / "config.json").write_text(json.dumps(config))
    answers = run_ask(load(folder), pictures, tmp_path / "a.jsonl", 3)
    assert answers[1].text == plain_answer(checkpoint("llava15"), pictures, 1)[0]
    assert answers[1].made_by["decoding"] == {"method": "greedy", "max_new_tokens": 6}


def test_the_system_prompt_reaches_the_model_or_is_refused(checkpoint, tmp_path):
    runner = load(checkpoint("llava15"), system_prompt="Be brief.")
    answers = run_ask(runner, stimuli(tmp_path, WIDE), tmp_path / "a.jsonl", 3)
    assert runner.processor.decode(runner.text["input_ids"][0]).startswith("Be brief. USER: ")
    assert answers[0].made_by["system_prompt"] == "Be brief."
    runner.processor.chat_template = "{{ messages[-1]['content'][-1]['text'] }}"
    with pytest.raises(StudyError, match="no place for one"):
        runner.chat()


def test_a_whole_file_beside_shards_is_what_every_job_reads(checkpoint, tmp_path):
    pictures, other = stimuli(tmp_path, WIDE), build("llava15", tmp_path / "other", seed=1)
    folder = shutil.copytree(checkpoint("llava15"), tmp_path / "both")
    whole = load_file(other / VISION_SHARD) | load_file(other / LANGUAGE_SHARD)
    save_file(whole, folder / "model.safetensors", {"format": "pt"})
    expected = plain_features(folder, pictures, 1, 1)["encoder"]
    np.testing.assert_array_equal(expected, plain_features(other, pictures, 1, 1)["encoder"])
    for prompt in (None, PROMPT):
        ours, _ = run_extract(folder, pictures, tmp_path / f"{bool(prompt)}.h5", prompt=prompt)
        np.testing.assert_allclose(ours.features["encoder"][1], expected, atol=1e-4)


def test_the_check_passes_a_sound_model_and_names_a_fault(checkpoint, tmp_path, monkeypatch):
    setup, pictures = (
        Setup(folder=str(checkpoint("onevision")), images=2, prompt=PROMPT, dtype="float32"),
        stimuli(tmp_path, CAT),
    )
    found = check(setup, pictures, ["encoder", "llm.1", "answer.1"])
    assert (found.problem, found.dtype) == ("", "float32")
    assert found.difference < 1e-4
    assert min(found.frames_per_second, found.prompt_tokens_per_second, found.seconds_per_step, found.peak_bytes) > 0

    assemble = TileCache.assemble
    monkeypatch.setattr(TileCache, "assemble", lambda *given: _reversed(assemble(*given)))
    assert "differ from its own forward pass" in check(setup, pictures, ["encoder"]).problem
    monkeypatch.setattr(Runner, "load", lambda _: 1 / 0)
    assert check(setup, pictures, ["encoder"]).problem.startswith("ZeroDivisionError")


def _reversed(found):
    return found.flip(0) if isinstance(found, torch.Tensor) else found


@pytest.mark.parametrize("name", ["onevision", "qwen"])
def test_processes_prepare_what_threads_do(checkpoint, tmp_path, name):
    pictures = CAT | {"image": str(many_photos(tmp_path, 3))}
    runner = load(checkpoint(name), prompt=None)
    feed = Feed(runner, stimuli(tmp_path, pictures), runner.keep_reference)
    for ours in feed._prepare_in_processes(range(11, 30)):
        expected = feed.prepare(ours.row)
        assert ours.digest == expected.digest
        torch.testing.assert_close(ours.images, expected.images, atol=0, rtol=0)
    (tmp_path / "photos/0002.png").write_bytes(b"other")
    with pytest.raises(StudyError, match=r"^\S+0002\.png has changed"):
        list(feed._prepare_in_processes(range(40, 60)))
