"""Continuations share one key-value cache."""

import weakref

import pytest
import torch
import transformers as hf
from transformers.cache_utils import DynamicLayer

from orientprobe.models.cache import branch
from orientprobe.stages.trace.run import trace
from orientprobe.stages.trace.spec import Trace, TracePair
from tests import checkpoints
from tests.stages.test_choose import Bench


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """Deep enough that one layer is a small part of a cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(checkpoints.TINY_TEXT, "num_hidden_layers", 8)
        folder = checkpoints.build("llava15", tmp_path_factory.mktemp("deep"))
    return Bench(folder, tmp_path_factory.mktemp("bench"))


def peak_in_caches(monkeypatch, work):
    """The most bytes that all live layers hold at once, over those of the largest cache that a prefill makes."""
    layers, peak, prefills = weakref.WeakSet(), [0], [0]
    update = DynamicLayer.update

    def copied(layer, state):
        vars(layer).update(state)
        layers.add(layer)

    def updated(layer, *args, **kwargs):
        is_prefill = not layer.get_seq_length()
        keys, values = update(layer, *args, **kwargs)
        layers.add(layer)
        held = [
            tensor.untyped_storage() for each in layers if each.keys is not None for tensor in (each.keys, each.values)
        ]
        peak.append(sum({storage.data_ptr(): storage.nbytes() for storage in held}.values()))
        prefills.append(is_prefill * 8 * (keys.nbytes + values.nbytes))
        return keys, values

    monkeypatch.setattr(DynamicLayer, "__setstate__", copied, raising=False)
    monkeypatch.setattr(DynamicLayer, "update", updated)
    work()
    print(f"peak: {max(peak):,} bytes, {max(peak) / max(prefills):.2f} caches")
    return max(peak) / max(prefills)


def test_choosing_holds_one_cache(bench, monkeypatch):
    assert 1 < peak_in_caches(monkeypatch, lambda: bench.choose(rows=[0, 1, 4], shuffled_for=["words"])) < 1.4


def test_tracing_holds_a_frames_cache_and_its_donors(bench, monkeypatch):
    pairs = [TracePair(row=0, donor=2, other_photo=4)]
    spec = bench.spec(Trace, question=bench.questions["words"], pairs=pairs, windows=1)
    assert 2 < peak_in_caches(monkeypatch, lambda: trace(bench.tokens(), spec, bench.folder / "traced.json")) < 2.4


@pytest.mark.parametrize("start", [3, 8, 20])
@torch.no_grad()
def test_branches_of_branches_equal_a_whole_pass_as_the_window_slides(start):
    torch.manual_seed(0)
    window = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
    model = hf.Gemma3ForCausalLM(hf.Gemma3TextConfig(**checkpoints.TINY_TEXT, **window, vocab_size=50, head_dim=16))
    ids = torch.randint(3, 50, (3, start + 14))
    expected, trunk = model(ids).logits, model(ids[:, :start], use_cache=True).cache
    for rows in ([2, 0], [1, 1]):  # the second finds the trunk as it was
        first = model(ids[rows, start : start + 4], cache=branch(trunk, rows), use_cache=True).cache
        second, rows = branch(first, [1, 0, 1]), [rows[1], rows[0], rows[1]]
        for at in range(start + 4, start + 14):
            found = model(ids[rows, at : at + 1], cache=second, use_cache=True).logits
            torch.testing.assert_close(found[:, 0], expected[rows, at], atol=1e-4, rtol=0)
