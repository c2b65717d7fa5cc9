"""An exported repair, in a process that cannot import orientprobe."""

import json
import subprocess
import sys

import numpy as np
import pytest
import yaml
from PIL import Image

from orientprobe.cli import export
from orientprobe.core.errors import StudyError
from orientprobe.models.adapters import load_adapter
from orientprobe.models.language import Reading
from tests.stages.test_choose import Bench

OUTSIDE = """
import importlib.util, json, sys
sys.modules["orientprobe"] = None
from PIL import Image

for folder in sys.argv[1:]:
    spec = importlib.util.spec_from_file_location("load", f"{folder}/repair/load.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    model, processor = module.load(f"{folder}/repair")
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Top?"}]}]
    text = processor.apply_chat_template(chat, add_generation_prompt=True)
    inputs = processor(text=text, images=[Image.open(f"{folder}/frame.png")], return_tensors="pt")
    said = model.generate(**inputs, do_sample=False, max_new_tokens=3)[0, inputs["input_ids"].shape[1] :]
    first = model(**inputs).logits[0, -1].log_softmax(-1).tolist()
    with open(f"{folder}/found.json", "w") as file:
        json.dump([processor.decode(said, skip_special_tokens=True), first], file)
"""
CASES = [
    ("smolvlm", "combined", 0),
    ("smolvlm", "llm", 4),
    ("llava15", "layout", 4),
    ("llava16", "projector", 4),
    ("qwen3", "combined", 4),
]


def test_it_answers_as_the_pipelines_did(checkpoint, tmp_path):
    expected = {}
    for name, kind, rank in CASES:
        (folder := tmp_path / f"{name}-{kind}").mkdir()
        bench = Bench(checkpoint(name), folder, photos=5, processor={"do_pad": True} if name == "llava15" else {})
        (training := bench.training(kind, base_folder=str(bench.checkpoint), validation=[0, 1], rank=rank)).run()
        export(training.path, folder / "repair")
        Image.fromarray(bench.frames.picture(5)).save(folder / "frame.png")
        load_adapter(runner := bench.runner(), training.path)
        prompt = (tokens := bench.tokens(runner)).prompt("Top?")
        reading = Reading(runner, prompt, 1, tokens.read_start([5], prompt, -1))
        expected[folder] = reading.answers(3)[0].text, reading.along([[0]])[0, 0]
    subprocess.run([sys.executable, "-c", OUTSIDE, *expected], check=True)
    for folder, (text, first) in expected.items():
        said, found = json.loads((folder / "found.json").read_text())
        assert said == text
        np.testing.assert_allclose(found, first, atol=2e-3, err_msg=folder.name)
    assert yaml.safe_load((folder / "repair/README.md").read_text().split("---")[1])["library_name"] == "peft"
    assert len({file.stat().st_mode for file in (folder / "repair").iterdir() if file.is_file()}) == 1
    with pytest.raises(StudyError, match="exists already"):
        export(training.path, folder / "repair")
