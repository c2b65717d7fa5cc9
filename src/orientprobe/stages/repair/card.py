"""The model card of an exported repair."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd
import yaml
from tabulate import tabulate

from orientprobe.core.version import VERSION
from orientprobe.report.rows import Tables, where
from orientprobe.report.wording import listed, scored
from orientprobe.stages.choose.report import main_choices
from orientprobe.stages.repair.spec import TEST
from orientprobe.stages.repair.tables import repair_name
from orientprobe.storage.adapters import AdapterFacts

PLACED = ("layout", "combined")
USE = """```python
import sys

sys.path.insert(0, folder := "path/to/this/folder")
from load import load  # needs torch, torchvision, transformers and peft

model, processor = load(folder)
```"""


class InStudy(NamedTuple):
    """The study that a repair is part of."""

    tables: Tables
    place: Mapping[str, str]  # its model, set and scale
    origins: list[str]  # what the config says of where pictures come from


def model_card(facts: AdapterFacts, study: InStudy | None) -> str:
    made_by = facts.made_by
    header = {"library_name": "peft" if facts.lora_rank else "transformers", "pipeline_tag": "image-text-to-text"}
    header |= {} if facts.base_folder else {"base_model": made_by["checkpoint"]}
    base = f"{_code(made_by['checkpoint'])} at revision {_code(made_by['revision'])}, in {made_by['dtype']}"
    parts = [
        f"---\n{yaml.safe_dump(header)}---",
        f"# The repair `{repair_name(facts)}`",
        f"This adds {_parts(facts)}: {facts.weights:,} weights. Its base model is {base}. orientprobe {VERSION} "
        "exported it.",
        "## Use",
        USE,
        *_cautions(facts),
        "## Training data",
        *_data(facts, study),
        "## Scores and harm",
        *(
            _scores(facts, study)
            if study
            else ["None are recorded, since the adapter did not lie in its finished study."]
        ),
    ]
    return "\n\n".join(parts) + "\n"


def _parts(facts: AdapterFacts) -> str:
    parts = {
        "a small linear map that is added to each image token": facts.kind == "projector",
        "a small linear map that writes each image token's place into it": facts.kind in PLACED and facts.rank,
        "a linear probe whose choice is written into the image tokens": facts.classes,
        "LoRA on the language model's attention": facts.lora_rank,
    }
    return listed([text for text, is_there in parts.items() if is_there])


def _code(text: object) -> str:
    """So that users' text stays text, in a table too."""
    return "`" + re.sub(r"[`|\s]+", " ", str(text)).strip() + "`"


def _cautions(facts: AdapterFacts) -> list[str]:
    made_by, cautions = facts.made_by, []
    if facts.kind == "combined":
        cautions.append("peft alone loads only the LoRA, for which the scores below do not hold.")
    if system_prompt := made_by.get("system_prompt"):
        cautions.append(f"It was trained under the system prompt {_code(system_prompt)}.")
    if made_by["images"] == 2:
        cautions.append("It was trained on two images: the upright picture, then the turned one.")
    if bits := made_by.get("quantize"):
        cautions.append(f"It was trained and tested with the language model in {bits}, which `load` does not do.")
    return [" ".join(cautions)] if cautions else []


def _data(facts: AdapterFacts, study: InStudy | None) -> list[str]:
    text = f"It was trained or validated on {len(facts.pictures_seen):,} pictures"
    text += f" of the set {_code(study.place['set'])}" if study else ""
    text += ", as frames of {} × {}".format(*facts.frame_size) if facts.frame_size else ""
    text += f", with the seed {facts.seed}. This is epoch {facts.best_epoch} of {len(facts.epochs)}."
    text += f" {facts.anchors} unrelated questions held it to the base model's answers." if facts.anchors else ""
    text += "".join(f" Source: {_code(origin)}." for origin in study.origins) if study else ""
    prompts = [f"- {_code(prompt)}" for prompt in facts.prompts]
    return [text, *(["It learned to answer:", "\n".join(prompts)] if prompts else [])]


def _scores(facts: AdapterFacts, study: InStudy) -> list[str]:
    tables = {name: where(study.tables[name], **study.place) for name in ("choices", "repair_seeds", "harm")}
    others, reader = main_choices(where(tables["choices"], frames=TEST)), repair_name(facts)
    seeds = where(tables["repair_seeds"], reader=reader)
    rows = [
        [
            _code(row.question) + (" (trained on)" if row.question in facts.questions else ""),
            scored(row),
            scored(base := where(others, reader="answer", question=row.question).iloc[0]),
            *[scored(each) for _, each in where(others, reader="probe", target=base.target).iterrows()][:1],
        ]
        for _, row in seeds[seeds.seed == facts.seed].iterrows()
    ]
    parts = [
        "Shares of right choices on photos that it never saw, with 95% intervals. The probe is a linear model on the "
        "base model's own features.",
        tabulate(rows, ["Question", "Repaired", "Base", "Probe"], "github", disable_numparse=True),
    ]
    over_seeds = f" Harm is the mean over {seeds.seed.nunique()} seeds." if seeds.seed.nunique() > 1 else ""
    for _, harm in where(tables["harm"], reader=reader, prompt="all").iterrows():
        parts.append(_harm(harm) + over_seeds)
    return parts


def _harm(harm: pd.Series) -> str:
    sentences = []
    if pd.notna(harm.divergence):
        sentences.append(f"On unrelated questions, its divergence from the base is {harm.divergence:.2g} nats a token.")
    if pd.notna(harm.class_accuracy):
        accuracies = f"{harm.class_accuracy:.2f}, and the base's {harm.base_class_accuracy:.2f}"
        sentences.append(f"Its accuracy on a photo's class is {accuracies}.")
    return " ".join(sentences)
