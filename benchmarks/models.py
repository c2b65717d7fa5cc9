"""Extraction and answers. Loading the model is left out on both sides. Nothing here needs Snakemake."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf
from huggingface_hub import snapshot_download
from PIL import Image

from benchmarks.harness import Prepared, agree, measure, report
from orientprobe.checkpoints.setup import Setup
from orientprobe.core.hardware import threads
from orientprobe.models.device import native_dtype, open_device
from orientprobe.models.families import family_of
from orientprobe.models.loading import read_family
from orientprobe.models.runner import Runner
from orientprobe.stages.ask.run import ask
from orientprobe.stages.ask.spec import Question
from orientprobe.stages.extract.run import extract
from orientprobe.storage.answers import read_answers
from orientprobe.storage.embeddings import Embeddings
from tests.checkpoints import describe
from tests.helpers import many_photos, stimuli

SMOLVLM, SIGLIP = "HuggingFaceTB/SmolVLM-256M-Instruct", "google/siglip-base-patch16-224"
PROMPT = "How much is the 2nd image rotated clockwise when compared to the first image?"
TOKENS = 32  # as the paper's OneVision runs
CPU_BLOCKS = 8
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _device(name: str = DEVICE) -> tuple[torch.device, torch.dtype]:
    device = open_device(name)
    torch.set_num_threads(threads())  # as a plain script has them
    return device, getattr(torch, native_dtype(device))


def _weights(name: str) -> str:
    return snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.model", "model.safetensors"])


def _whole(count: int, size: int = 250) -> dict[str, Any]:
    return {"kind": "whole", "image": "sample:astronaut", "size": size, "angles": {"step": 180 / count}}


def _photos(folder: Path, pictures: dict[str, Any]) -> list[Image.Image]:
    frames = stimuli(folder, pictures)
    return [Image.fromarray(frames.picture(row)) for row in range(len(frames))]


def _extract(folder: Path, pictures: dict[str, Any], setup: Setup, poolings: Sequence[str] = ("flat",)) -> Prepared:
    """From the photo to the closed file. The baselines get their frames ready drawn, and write nothing."""
    runner = Runner.load(setup)

    def work(pictures: dict[str, Any] = pictures) -> np.ndarray:
        extract(runner, stimuli(folder, pictures), ["encoder"], folder / "features.h5", "benchmark", None, poolings)
        with Embeddings(folder / "features.h5") as stored:
            return stored.pooled("encoder", poolings[0])[len(stored.labels.angle) - 1]

    return work


def _features_agree(ours: np.ndarray, theirs: np.ndarray) -> str:
    return agree(100 * float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)), 5, "%")  # bfloat16's rounding


def _generate(folder: Path, pictures: dict[str, Any]) -> Prepared:
    (device, dtype), photos, seen = _device(), _photos(folder, pictures), []
    model = hf.AutoModelForImageTextToText.from_pretrained(_weights(SMOLVLM), dtype=dtype).to(device)
    processor = hf.AutoProcessor.from_pretrained(_weights(SMOLVLM), do_image_splitting=False)
    content = [{"type": "image"}, {"type": "image"}, {"type": "text", "text": PROMPT}]
    chat = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    model.model.connector.register_forward_pre_hook(lambda _, given: seen.append(given[0].cpu()))

    def work() -> tuple[np.ndarray, list[str]]:
        texts = []
        for photo in photos:
            inputs = processor(text=chat, images=[photos[0], photo], add_special_tokens=False, return_tensors="pt").to(
                device
            )
            tokens = model.generate(**inputs, do_sample=False, max_new_tokens=TOKENS)
            texts.append(processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip())
        return seen[-1].float().flatten().numpy(), texts

    return work


def smolvlm(folder: Path) -> None:
    ours, theirs = (
        measure(_extract, folder, _whole(18), Setup(folder=_weights(SMOLVLM), images=2, device=DEVICE)),
        measure(_generate, folder, _whole(18)),
    )
    report(
        "Extraction, SmolVLM, two images",
        "generate with a hook",
        ours,
        theirs,
        2.5,
        _features_agree(ours.result, theirs.result[0]),
    )


def _ask(folder: Path, pictures: dict[str, Any], candidates: list[int]) -> Prepared:
    runner, shown = (
        Runner.load(Setup(folder=_weights(SMOLVLM), images=2, prompt=PROMPT, device=DEVICE)),
        stimuli(folder, pictures),
    )

    def work() -> list[str]:
        ask(
            runner,
            shown,
            Question(rows=list(range(len(shown))), candidates=candidates, max_new_tokens=TOKENS),
            folder / "answers.jsonl",
            "benchmark",
        )
        return [answer.text for answer in read_answers(folder / "answers.jsonl")]

    return work


def answers(folder: Path) -> None:
    theirs = measure(_generate, folder, _whole(24))
    for name, candidates in (("Answers", []), ("Answers and 12 likelihoods", list(range(0, 180, 15)))):
        ours = measure(_ask, folder, _whole(24), candidates)
        # In bfloat16 a near tie can fall the other way. The tests show equal answers in float32.
        differing = 100 * np.mean(np.array(ours.result) != theirs.result[1])
        report(f"{name}, SmolVLM, two images", "a generate loop", ours, theirs, 2, agree(differing, 50, "% of texts"))


def _tower_loop(folder: Path, pictures: dict[str, Any], setup: Setup) -> Prepared:
    (device, dtype), family = _device(setup.device), read_family(Path(setup.folder))
    tower = family.tower(family.model_class.from_pretrained(setup.folder, config=family.vision_config(), dtype=dtype))
    tower, photos = tower.to(device).eval(), _photos(folder, pictures)
    processor = hf.AutoImageProcessor.from_pretrained(setup.folder)

    @torch.inference_mode()
    def work() -> np.ndarray:
        features = []
        for photo in photos:
            inputs = processor([photos[0], photo][-setup.images :], return_tensors="pt").to(device, dtype)
            if "image_grid_thw" in inputs:
                found = tower(inputs["pixel_values"], inputs["image_grid_thw"]).last_hidden_state
            else:
                states = tower(inputs["pixel_values"].flatten(0, -4), output_hidden_states=True).hidden_states
                found = states[-1] if family.name == "onevision" else states[-2][:, 1:]
            features.append(found.cpu())
        return features[-1].float().flatten().numpy()

    return work


def _random_tower(folder: Path, name: str, device: str, blocks: int | None = None) -> Setup:
    config, processor = describe(name, full=True)
    if blocks:
        setattr(config.vision_config, "depth" if name == "qwen" else "num_hidden_layers", blocks)
    with torch.device(device):  # drawing a full tower's weights takes a CPU about a minute
        model = hf.AutoModelForImageTextToText.from_config(family_of(config).vision_config())
    for part in (model.to(torch.bfloat16), config, processor):
        part.save_pretrained(folder / name)
    return Setup(folder=str(folder / name), images=1 if name.startswith("llava") else 2, device=device)


def towers(folder: Path) -> None:
    for name, target, count in (("onevision", 3.5, 24), ("qwen", 1.8, 36)):
        setup = _random_tower(folder, name, "cpu", CPU_BLOCKS)
        ours, theirs = (measure(side, folder, _whole(count), setup) for side in (_extract, _tower_loop))
        report(
            f"Extraction, {name}, {CPU_BLOCKS} blocks at full width",
            "a loop over the tower",
            ours,
            theirs,
            target,
            _features_agree(ours.result, theirs.result),
        )


def _bare_passes(folder: Path, pictures: dict[str, Any]) -> Prepared:
    device, dtype = _device()
    tower = hf.AutoModel.from_pretrained(_weights(SIGLIP), dtype=dtype).vision_model.to(device)
    tower.use_head = False  # we skip the pooling head, so the baseline does too
    ready = hf.AutoImageProcessor.from_pretrained(_weights(SIGLIP))(_photos(folder, pictures), return_tensors="pt")
    batches = ready["pixel_values"].to(device, dtype).split(4 if device.type == "cpu" else 64)
    return torch.inference_mode()(
        lambda: [tower(batch).last_hidden_state[-1] for batch in batches][-1].float().flatten().cpu().numpy()
    )


def siglip(folder: Path) -> None:
    ours, theirs = (
        measure(_extract, folder, _whole(180), Setup(folder=_weights(SIGLIP), device=DEVICE)),
        measure(_bare_passes, folder, _whole(180)),
    )
    report(
        "SigLIP, from photo to closed file",
        "bare forward passes",
        ours,
        theirs,
        0.9,
        _features_agree(ours.result, theirs.result),
    )


def across_photos(folder: Path) -> None:
    pictures = {"kind": "whole", "image": str(many_photos(folder, 50, 640)), "size": 224, "angles": {"per_photo": 4}}
    setup, poolings = Setup(folder=_weights(SIGLIP), device=DEVICE), ("mean", "grid2")
    # In turns, since one run's time varies by more than the target's margin.
    runs = [
        (measure(_extract, folder, pictures, setup, poolings), measure(_bare_passes, folder, pictures))
        for _ in range(3)
    ]
    ours, theirs = (min(side, key=lambda timing: timing.seconds) for side in zip(*runs, strict=True))
    agreement = _features_agree(ours.result, theirs.result.reshape(-1, len(ours.result)).mean(axis=0))
    report("SigLIP, 50 photos at 4 angles, from files to pooled features", "bare passes", ours, theirs, 0.9, agreement)
