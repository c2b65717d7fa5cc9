"""Checkpoints as people really have them: other kinds of encoder, PEFT adapters, and incomplete folders."""

import json
import shutil

import numpy as np
import peft
import pytest
import timm
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import load_file, save_file

from orientprobe.config.study import Study
from orientprobe.core.errors import StudyError
from orientprobe.jobs.costs import Machine
from orientprobe.models.geometry import token_positions
from orientprobe.models.runner import Runner
from orientprobe.models.taps import resolve_taps
from orientprobe.stages.extract.run import extract
from orientprobe.stimuli.frames import Frames
from orientprobe.storage.embeddings import Embeddings
from orientprobe.study.run import plan_study
from orientprobe.study.survey import survey_models, survey_pictures
from tests.checkpoints import OTHER_ENCODERS
from tests.models.test_models import WIDE

pytestmark = pytest.mark.usefixtures("inspect_in_this_process")


def planned_features(folder, model, poolings=("flat",)):
    """From the config on, as the workflow would."""
    model = {"untrained": False, "ask": "none", "dtype": "float32"} | model
    config = Study(models={"m": model}, sets={"s": WIDE}, probe={"pooling": list(poolings)})
    study = survey_pictures(config, [folder], folder / "results")
    survey_models(study, offline=False)
    jobs = plan_study(study, Machine(gpu=False, cores=1), {"m": "float32"})
    spec = next(spec for spec in jobs.specs.values() if spec.rule == "extract")
    runner, frames, path = Runner.load(spec.setup), Frames(spec.recipe), folder / f"{spec.key}.h5"
    extract(runner, frames, spec.taps, path, spec.key, 2, spec.poolings)
    stored = Embeddings(path)
    assert {tap: list(stored.shapes[tap]) for tap in stored.taps} == jobs.sources[spec.place].shapes
    return stored, runner, Image.fromarray(frames.picture(3))


def assert_close(ours, expected):
    np.testing.assert_allclose(ours, expected.flatten(), atol=2e-4 * float(np.abs(np.asarray(expected)).max()))


@torch.no_grad()
@pytest.mark.parametrize("name", OTHER_ENCODERS)
def test_other_encoders_equal_their_own_forward_pass(checkpoint, tmp_path, name):
    model = {"checkpoint": str(checkpoint(name)), "taps": ["encoder", "vision.*"]}
    stored, runner, picture = planned_features(tmp_path, model, ["flat", "grid2"])
    plain = hf.AutoModel.from_pretrained(checkpoint(name), **({"mask_ratio": 0.0} if name == "mae" else {}))
    inputs = hf.AutoImageProcessor.from_pretrained(checkpoint(name))(picture, return_tensors="pt")
    output = getattr(plain, "vision_model", plain)(**inputs)
    tokens = output.last_hidden_state[0]
    if name == "mae":
        tokens = torch.cat([tokens[:1], tokens[1:][output.ids_restore[0]]])
    elif name == "naflex":
        tokens = tokens[inputs["pixel_attention_mask"][0] == 1]
        assert len(tokens) < 36
    elif tokens.ndim == 3:
        tokens = tokens.flatten(1).T
    assert_close(stored.features["encoder"][3], tokens)
    places = tokens[name == "mae" :].unflatten(0, (2, 2, 2, -1))  # each has four rows
    assert_close(stored.features["encoder@grid2"][3], places.mean(dim=(1, 3)))
    tap = resolve_taps(runner.family, runner.model, ["encoder"])["encoder"]
    assert token_positions(runner, (120, 60), "encoder", tap, len(tokens))[-1].min() > 0.6


@torch.no_grad()
@pytest.mark.parametrize("name", ["microsoft/resnet-50", "timm/resnet18.a1_in1k"])
def test_real_resnets_equal_their_own_libraries(real_checkpoint, tmp_path, name):
    folder = real_checkpoint(name)
    stored, _, picture = planned_features(tmp_path, {"checkpoint": name, "taps": ["encoder", "vision.1"]})
    if name.startswith("timm"):
        model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        expected = model.forward_features(transform(picture)[None])
    else:
        inputs = hf.AutoImageProcessor.from_pretrained(folder)(torch.tensor(np.array(picture)), return_tensors="pt")
        expected = hf.AutoModel.from_pretrained(folder)(**inputs).last_hidden_state
    assert stored.shapes["encoder"] == (49, expected.shape[1])
    assert_close(stored.features["encoder"][3], expected[0].flatten(1).T)


def fine_tune(base, folder, auto_class, **settings):
    """Saves an adapter, and beside it the model that peft merges it into."""
    torch.manual_seed(0)
    settings = {"r": 2, "target_modules": "all-linear", "init_lora_weights": False} | settings
    model = peft.get_peft_model(auto_class.from_pretrained(base), peft.LoraConfig(**settings))
    for name, weight in model.named_parameters():
        weight.data += 0.05 * torch.randn_like(weight) * ("modules_to_save" in name)
    model.save_pretrained(folder / "adapter")
    shutil.copytree(base, folder / "merged", ignore=shutil.ignore_patterns("model*"))
    model.merge_and_unload().save_pretrained(folder / "merged")


@pytest.mark.parametrize(
    ("name", "auto_class", "settings"),
    [
        ("vit", hf.AutoModelForImageClassification, {"modules_to_save": ["classifier"]}),
        ("siglip", hf.AutoModel, {"use_dora": True, "target_modules": ["q_proj", "fc1"]}),
        ("clip", hf.CLIPVisionModel, {"use_rslora": True}),
        ("smolvlm", hf.AutoModelForImageTextToText, {"task_type": "CAUSAL_LM"}),
        ("llava15", hf.AutoModelForImageTextToText, {"target_modules": ["v_proj"], "modules_to_save": ["linear_1"]}),
        ("qwen", hf.AutoModelForImageTextToText, {}),
    ],
)
def test_an_adapter_gives_its_merged_models_features(checkpoint, tmp_path, name, auto_class, settings):
    fine_tune(checkpoint(name), tmp_path, auto_class, **settings)
    for taps in [["encoder"]] + [["llm.1"]] * (auto_class is hf.AutoModelForImageTextToText):
        base, merged, adapted = (
            planned_features(tmp_path, {"checkpoint": each, "taps": taps})[0].features[taps[0]][3]
            for each in (str(checkpoint(name)), "merged", "adapter")
        )
        assert_close(adapted, merged)
        assert np.abs(adapted - base).max() > 0.01


def test_an_adapter_beside_its_base_or_named_apart_is_applied(checkpoint, tmp_path):
    fine_tune(checkpoint("smolvlm"), tmp_path, hf.AutoModelForImageTextToText)
    settings = json.loads((path := tmp_path / "adapter/adapter_config.json").read_text())
    path.write_text(json.dumps(settings | {"base_model_name_or_path": "/elsewhere/base"}))
    for part in (checkpoint("smolvlm"), tmp_path / "adapter"):
        shutil.copytree(part, tmp_path / "both", dirs_exist_ok=True)
    merged, *others = (
        planned_features(tmp_path, model | {"taps": ["answer.1"]})[0].features["answer.1"][3]
        for model in (
            {"checkpoint": "merged"},
            {"checkpoint": "both"},
            {"checkpoint": str(checkpoint("smolvlm")), "adapter": "adapter"},
        )
    )
    for each in others:
        assert_close(each, merged)
    with pytest.raises(StudyError, match="'/elsewhere/base', which is not here"):
        planned_features(tmp_path, {"checkpoint": "adapter"})


@pytest.mark.parametrize(
    ("name", "now", "then"),
    [
        ("llava15", "model.model.language_model.", "model.language_model.model."),
        ("llava15", "model.model.vision_tower.", "model.vision_tower.vision_model."),
        ("qwen", "model.model.language_model.", "model.model."),
        ("smolvlm", "layers.1.", "layers.7."),
    ],
)
def test_an_adapter_with_other_names_is_matched_or_refused(checkpoint, tmp_path, name, now, then):
    """Older versions of transformers had other paths. Only a layer that does not exist may be refused."""
    fine_tune(checkpoint(name), tmp_path, hf.AutoModelForImageTextToText, target_modules=["q_proj"])
    weights = load_file(path := tmp_path / "adapter/adapter_model.safetensors")
    assert any(now in key for key in weights)
    save_file({key.replace(now, then): value for key, value in weights.items()}, path)

    def features(folder):
        return planned_features(tmp_path, {"checkpoint": folder, "taps": ["llm.1"]})[0].features["llm.1"][3]

    if name == "smolvlm":
        with pytest.raises(StudyError, match="does not fit its base model"):
            features("adapter")
    else:
        assert_close(features("adapter"), features("merged"))


@pytest.mark.parametrize(
    ("name", "gone", "instead", "message"),
    [
        ("vit", "model.safetensors", "pytorch_model.bin", r"pytorch_model\.bin is pickled.*save_pretrained"),
        ("vit", "preprocessor_config.json", None, r"no preprocessor_config\.json.*save_pretrained"),
        ("llava15", "processor_config.json", None, r"no preprocessor_config\.json"),
        ("llava15", "tokenizer.json", None, r"no tokenizer\.json"),
    ],
)
def test_an_incomplete_folder_is_refused_with_the_file_and_the_fix(checkpoint, tmp_path, name, gone, instead, message):
    folder = shutil.copytree(checkpoint(name), tmp_path / "model")
    (folder / gone).rename(folder / (instead or "notes"))
    with pytest.raises(StudyError, match=message):
        planned_features(tmp_path, {"checkpoint": "model"})


def test_an_adapter_for_the_older_vit_is_matched(checkpoint, tmp_path):
    fine_tune(checkpoint("vit"), tmp_path, hf.AutoModelForImageClassification, target_modules=["q_proj"])
    weights = load_file(path := tmp_path / "adapter/adapter_model.safetensors")
    older = {
        key.replace(".layers.", ".encoder.layer.").replace("q_proj", "attention.query"): weights[key] for key in weights
    }
    save_file(older, path)
    (path := path.with_name("adapter_config.json")).write_text(path.read_text().replace("q_proj", "query"))
    assert_close(
        *(planned_features(tmp_path, {"checkpoint": each})[0].features["encoder"][3] for each in ("adapter", "merged"))
    )


def test_missing_batch_norm_statistics_are_refused(checkpoint, tmp_path):
    path = shutil.copytree(checkpoint("resnet"), tmp_path / "model") / "model.safetensors"
    save_file({key: value for key, value in load_file(path).items() if "running_var" not in key}, path)
    with pytest.raises(StudyError, match=r"lacks.*running_var"):
        planned_features(tmp_path, {"checkpoint": "model"})
