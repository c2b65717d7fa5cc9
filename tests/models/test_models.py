"""Features against the whole model's own forward pass, for every family."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import load_file, save_file

from orientprobe.checkpoints.facts import View
from orientprobe.checkpoints.setup import Setup
from orientprobe.core.errors import StudyError
from orientprobe.models import device, inspection
from orientprobe.models.loading import read_family
from orientprobe.models.runner import Runner
from orientprobe.stages.extract.run import extract
from orientprobe.storage.embeddings import Embeddings
from orientprobe.storage.writer import Writer
from tests.checkpoints import ENCODERS, IMAGE_TEXT, LANGUAGE_SHARD, VISION_SHARD
from tests.helpers import CAT, many_photos, stimuli

WIDE = {"kind": "blended", "foreground": "sample:cat", "background": "sample:coffee", "size": [120, 60]}
WIDE |= {"angles": {"step": 72}}
PROMPT = "How far?"


def run_extract(folder, pictures, out, taps=("encoder",), batch_size=3, **setup):
    runner = Runner.load(Setup(folder=str(folder), **{"dtype": "float32", "device": "cpu"} | setup))
    extract(runner, pictures, taps, out, "settings", batch_size)
    return Embeddings(out), runner


def plain_inputs(folder, pictures, row, images):
    """What a user of transformers alone would feed the model."""
    processor = hf.AutoProcessor.from_pretrained(folder)
    content = [{"type": "image"}] * images + [{"type": "text", "text": PROMPT}]
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    shown = [Image.fromarray(each) for each in (pictures.reference(row), pictures.picture(row))][-images:]
    options = {"do_image_splitting": False} if "Idefics" in type(processor).__name__ else {}
    return processor(text=text, images=shown, return_tensors="pt", **options), processor


@torch.no_grad()
def plain_features(folder, pictures, row, images, dtype=torch.float32):
    model = hf.AutoModelForImageTextToText.from_pretrained(folder, dtype=dtype)
    inputs, _ = plain_inputs(folder, pictures, row, images)
    modules, seen = dict(model.named_modules()), {}
    projector = next(module for name, module in modules.items() if name.endswith(("projector", "connector", ".merger")))
    block = next(
        module
        for name, module in modules.items()
        if "vis" in name and name.endswith(("layers.1", "blocks.1", "layer.1"))
    )
    projector.register_forward_hook(lambda _, args, output: seen.update(encoder=args[0], projector=output))
    block.register_forward_hook(lambda _, __, output: seen.update({"vision.1": output}))
    model.get_decoder().layers[1].register_forward_hook(lambda _, __, output: seen.update(layer=output))
    model(**inputs.to(dtype))
    layer = seen.pop("layer")[0]
    seen |= {"llm.1": layer[inputs["input_ids"][0] == model.config.image_token_id], "answer.1": layer[-1]}
    seen["question.1"] = layer[-len(PROMPT + " ASSISTANT:") : -len(" ASSISTANT:")].mean(dim=0)  # a token a byte
    return {name: tensor.float().flatten().numpy() for name, tensor in seen.items()}


@pytest.mark.parametrize("images", [1, 2])
@pytest.mark.parametrize("name", IMAGE_TEXT)
def test_every_tap_equals_the_whole_model(checkpoint, tmp_path, name, images):
    pictures, folder = stimuli(tmp_path, WIDE), checkpoint(name)
    taps = ["encoder", "projector", "vision.1", "llm.1", "question.1", "answer.1"]
    ours, _ = run_extract(folder, pictures, tmp_path / "a.h5", taps, images=images, prompt=PROMPT)
    for row in (0, 4):
        for tap, expected in plain_features(folder, pictures, row, images).items():
            np.testing.assert_allclose(
                ours.features[tap][row], expected, atol=1e-4 * np.abs(expected).max(), err_msg=tap
            )
    family = read_family(folder)
    view = View(size=(120, 60), images=images, processor={}, taps=taps)
    planned = inspection.describe_view(family, folder, inspection.describe_model(family, folder), view).shapes
    assert planned == {tap: list(ours.shapes[tap]) for tap in taps}


@pytest.mark.parametrize("name", IMAGE_TEXT)
def test_vision_side_needs_no_language_shard_and_no_batch_size(checkpoint, tmp_path, name):
    pictures = stimuli(tmp_path, WIDE)
    folder = shutil.copytree(checkpoint(name), tmp_path / "model", ignore=lambda *_: [LANGUAGE_SHARD])
    expected = plain_features(checkpoint(name), pictures, 3, 2)["encoder"]
    for size in (1, 4):
        ours, _ = run_extract(folder, pictures, tmp_path / f"{size}.h5", images=2, batch_size=size)
        features = ours.features["encoder"][:]
        np.testing.assert_allclose(features[3], expected, atol=1e-4 * np.abs(expected).max())
        assert not np.ptp(features[:, : features.shape[1] // 2], axis=0).any()  # the reference is exactly constant


@pytest.mark.parametrize("name", ENCODERS)
def test_plain_encoders(checkpoint, tmp_path, name):
    pictures, folder = stimuli(tmp_path, WIDE), checkpoint(name)
    ours, _ = run_extract(folder, pictures, tmp_path / "a.h5")
    model = hf.AutoModel.from_pretrained(folder)
    inputs = hf.AutoImageProcessor.from_pretrained(folder)(Image.fromarray(pictures.picture(2)), return_tensors="pt")
    expected = getattr(model, "vision_model", model)(**inputs).last_hidden_state.detach()
    np.testing.assert_allclose(ours.features["encoder"][2], expected.flatten(), atol=1e-4)


@pytest.mark.parametrize(
    ("hub_name", "images"), [("google/siglip-base-patch16-224", 1), ("HuggingFaceTB/SmolVLM-256M-Instruct", 2)]
)
def test_real_weights(real_checkpoint, tmp_path, hub_name, images):
    pictures, folder = (stimuli(tmp_path, CAT | {"size": 200, "angles": {"step": 36}}), real_checkpoint(hub_name))
    ours, _ = run_extract(folder, pictures, tmp_path / "a.h5", images=images)
    if images == 2:
        expected = plain_features(folder, pictures, 2, 2)["encoder"]
    else:
        inputs = hf.AutoImageProcessor.from_pretrained(folder)(
            Image.fromarray(pictures.picture(2)), return_tensors="pt"
        )
        expected = (
            hf.AutoModel.from_pretrained(folder).vision_model(**inputs).last_hidden_state.detach().flatten().numpy()
        )
    assert np.linalg.norm(ours.features["encoder"][2] - expected) < 1e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("name", "size", "images", "tokens"),
    [
        ("onevision", 250, 2, (4, 729)),
        ("qwen", 200, 2, (392,)),
        ("qwen", 250, 2, (648,)),
        ("llava15", [500, 375], 1, (576,)),
        ("llava16", [500, 375], 1, (5, 576)),
        ("llava16", [500, 333], 1, (3, 576)),
    ],
)
def test_token_counts_are_the_papers(checkpoint, tmp_path, name, size, images, tokens):
    ours, runner = run_extract(
        checkpoint(name), stimuli(tmp_path, WIDE | {"size": size}), tmp_path / "a.h5", images=images
    )
    assert ours.shapes["encoder"] == (*tokens, 16)
    if images == 2:  # of four tiles a frame, or two images, one is new; frame 0 is the reference
        assert runner.tiles.encoded == 5


def test_the_papers_tap_and_padding_for_llava(checkpoint, tmp_path):
    pictures, folder, tap = (
        stimuli(tmp_path, WIDE),
        checkpoint("llava15"),
        "vision_tower.vision_model.encoder.layers.2.layer_norm2",
    )
    ours, _ = run_extract(folder, pictures, tmp_path / "a.h5", [tap], processor={"do_pad": True})
    model, processor, seen = (
        hf.LlavaForConditionalGeneration.from_pretrained(folder),
        hf.CLIPImageProcessor.from_pretrained(folder),
        [],
    )
    square = Image.new("RGB", (120, 120), tuple(int(255 * mean) for mean in processor.image_mean))
    square.paste(Image.fromarray(pictures.picture(1)), (0, 30))
    model.model.vision_tower.encoder.layers[2].layer_norm2.register_forward_hook(
        lambda _, __, output: seen.append(output)
    )
    model.model.vision_tower(**processor(square, return_tensors="pt"))
    np.testing.assert_allclose(ours.features[tap][1], seen[0].detach().flatten(), atol=1e-4)


def test_bfloat16_is_stored_unrounded(checkpoint, tmp_path):
    pictures = stimuli(tmp_path, WIDE)
    ours, _ = run_extract(checkpoint("qwen"), pictures, tmp_path / "a.h5", dtype="bfloat16", batch_size=1)
    expected = plain_features(checkpoint("qwen"), pictures, 2, 1, torch.bfloat16)["encoder"]
    np.testing.assert_array_equal(ours.features["encoder"][2], expected)
    assert ours.attributes["dtype"] == "bfloat16"
    assert ours.features["encoder"].dataset.id.get_type().get_size() == 2


def test_identical_frames_are_encoded_once(checkpoint, tmp_path):
    pictures = stimuli(tmp_path, WIDE | {"background": "pattern:grid", "condition": "bg", "angles": {"step": 30}})
    ours, runner = run_extract(checkpoint("siglip"), pictures, tmp_path / "a.h5")
    assert runner.tiles.encoded == 3
    np.testing.assert_array_equal(ours.features["encoder"][:], np.tile(ours.features["encoder"][:3], (4, 1)))


def test_each_photo_has_its_own_reference(checkpoint, tmp_path):
    pictures = stimuli(tmp_path, CAT | {"image": ["sample:cat", "sample:coffee"], "angles": {"start": 10, "step": 36}})
    ours, _ = run_extract(checkpoint("smolvlm"), pictures, tmp_path / "a.h5", ["llm.1"], images=2, prompt=PROMPT)
    np.testing.assert_allclose(
        ours.features["llm.1"][7], plain_features(checkpoint("smolvlm"), pictures, 7, 2)["llm.1"], atol=1e-3
    )


def edited(folder, tmp_path, shard, edit):
    copy = shutil.copytree(folder, tmp_path / "edited")
    weights = load_file(copy / shard)
    edit(weights, sorted(key for key in weights if "layers.0" in key or "blocks.0" in key)[0])
    save_file(weights, copy / shard, {"format": "pt"})
    index = json.loads((copy / "model.safetensors.index.json").read_text())
    others = {key: file for key, file in index["weight_map"].items() if file != shard}
    (copy / "model.safetensors.index.json").write_text(
        json.dumps(index | {"weight_map": others | dict.fromkeys(weights, shard)})
    )
    return copy


@pytest.mark.parametrize("name", ["onevision", "qwen", "llava15", "llava16", "gemma3"])
@pytest.mark.parametrize(("shard", "prompt"), [(VISION_SHARD, None), (LANGUAGE_SHARD, PROMPT)])
@pytest.mark.parametrize(
    "edit",
    [
        lambda weights, key: weights.pop(key),
        lambda weights, key: weights.update({key + "_old": weights.pop(key)}),
        lambda weights, key: weights.update({key: weights[key][:1].clone()}),
    ],
    ids=["missing", "renamed", "reshaped"],
)
def test_a_bad_weight_is_an_error(checkpoint, tmp_path, name, shard, prompt, edit):
    with pytest.raises(StudyError, match="lacks 1 of the model's weights"):
        Runner.load(Setup(folder=str(edited(checkpoint(name), tmp_path, shard, edit)), prompt=prompt, device="cpu"))


def test_non_finite_features_are_an_error(checkpoint, tmp_path):
    folder = edited(checkpoint("qwen"), tmp_path, VISION_SHARD, lambda weights, key: weights[key].fill_(torch.nan))
    with pytest.raises(StudyError, match="NaN or infinity"):
        run_extract(folder, stimuli(tmp_path, WIDE), tmp_path / "a.h5")
    assert not (tmp_path / "a.h5").exists()


def test_the_untrained_twin_follows_its_seed(checkpoint, tmp_path):
    pictures = stimuli(tmp_path, WIDE)
    first, again, other, trained = (
        run_extract(checkpoint("qwen"), pictures, tmp_path / f"{index}.h5", untrained_seed=seed)[0].features["encoder"][
            :
        ]
        for index, seed in enumerate([1, 1, 2, None])
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other, atol=0.01)
    assert not np.allclose(first, trained, atol=0.01)


@pytest.mark.parametrize(("changed", "encoded"), [({}, 1 + 14), ({"images": 2}, 20)])
def test_a_broken_extraction_resumes_only_under_the_same_settings(checkpoint, tmp_path, monkeypatch, changed, encoded):
    pictures, folder, commit = stimuli(tmp_path, CAT), checkpoint("siglip"), Writer.commit

    def fail_later(writer):
        if writer.stored > 6:
            raise KeyboardInterrupt
        commit(writer)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Writer, "commit", fail_later)
        run_extract(folder, pictures, tmp_path / "a.h5", dtype="bfloat16")
    assert not (tmp_path / "a.h5").exists()
    resumed, runner = run_extract(folder, pictures, tmp_path / "a.h5", dtype="bfloat16", **changed)
    unbroken, _ = run_extract(folder, pictures, tmp_path / "b.h5", dtype="bfloat16", **changed)
    assert runner.tiles.encoded == encoded
    np.testing.assert_array_equal(resumed.features["encoder"][:], unbroken.features["encoder"][:])
    assert not list(tmp_path.glob(".*.partial"))


def test_batches_run_across_photos_and_each_frame_keeps_its_reference(checkpoint, tmp_path):
    pictures = stimuli(tmp_path, CAT | {"image": str(many_photos(tmp_path, 20)), "angles": {"start": 10, "step": 36}})
    ours, runner = run_extract(checkpoint("smolvlm"), pictures, tmp_path / "a.h5", images=2, batch_size=50)
    assert runner.tiles.encoded == 100 + 20
    for row in (4, 5, 9):
        expected = plain_features(checkpoint("smolvlm"), pictures, row, 2)["encoder"]
        np.testing.assert_allclose(ours.features["encoder"][row], expected, atol=1e-4)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_given_gpu_that_does_not_work_is_an_error():
    with pytest.raises(StudyError, match="given a GPU and cannot use it"):
        device.open_device("cuda")


@pytest.mark.parametrize(("name", "images", "parts"), [("onevision", 2, 4), ("onevision", 1, 2), ("qwen", 2, 2)])
def test_what_repeats_is_stored_once_and_the_plan_knows(checkpoint, tmp_path, name, images, parts):
    pictures, folder = stimuli(tmp_path, CAT | {"crop": 28}), checkpoint(name)
    ours, _ = run_extract(folder, pictures, tmp_path / "a.h5", images=images)
    whole = ours.file["features/encoder"]
    assert ours.file["parts/features/encoder/frame"].size * parts == whole.size
    for row in (0, len(pictures) - 1):
        np.testing.assert_allclose(whole[row], plain_features(folder, pictures, row, images)["encoder"], atol=1e-4)
    family, view = read_family(folder), View(size=pictures.size, images=images, processor={}, taps=["encoder"])
    shapes = inspection.describe_view(family, folder, inspection.describe_model(family, folder), view)
    assert shapes.copies == {"encoder": parts // images}
