"""What a user waits for around the model, from a table of pictures to a repair and to predictions.

The model is a tiny one with random weights, so nearly all of the time is orientprobe's own and its libraries'.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import orientprobe
from benchmarks.harness import Stopwatch
from orientprobe.cli import export
from tests.checkpoints import build
from tests.helpers import Workflow, many_photos

ROWS = (130, 1300)
COMMAND = [sys.executable, "-c", "from orientprobe.cli import main; main()"]


def _write_table(folder: Path, count: int) -> None:
    rows = []
    for number, path in enumerate(sorted(many_photos(folder, count, side=200).iterdir())):
        picture = Image.open(path).resize((200, 120 + number % 4 * 40)).rotate(180 * (is_flipped := number % 3 == 0))
        picture.save(path)
        labels = {"way": "down" if is_flipped else "up", "light": np.mean(picture).round(1)}
        asked = {"question": "Which way up?", "A": "up", "B": "down", "answer": labels["way"]}
        rows.append({"file": f"photos/{path.name}"} | labels | asked)
    pd.DataFrame(rows).to_csv(folder / "table.csv", index=False)


def _waits(folder: Path, count: int) -> dict[str, float]:
    timed, model = Stopwatch(), {"checkpoint": "vlm", "untrained": False, "max_new_tokens": 2}
    table = {"kind": "items", "manifest": "table.csv", "targets": {"way": "category"}}
    study = Workflow(folder, {"models": {"m": model | {"choose": ["table"]}}, "sets": {"table": table}})
    build("smolvlm", folder / "vlm")
    _write_table(folder, count)
    timed("snakemake -n", lambda: study.run("-n"))
    timed("snakemake", study.run)
    table["targets"] = {"way": "category", "light": "number"}
    timed("snakemake, with one more target", study.run)
    timed("snakemake, the report alone", lambda: study.run("--forcerun", "report"))
    study.config["sets"]["pairs"] = {"kind": "placed", "image": "photos", "size": 96}
    timed("snakemake, with a set of drawn pairs", study.run)
    study.config["models"]["m"]["repairs"] = ["combined"]
    study.config["repair"] = {"epochs": 1, "shuffled_labels": False}
    timed("snakemake, with a repair", study.run)

    adapter = study.results / "adapters/m/table/1/combined-0.safetensors"
    for name, words in {"export": [adapter, "exported"], "predict": ["--set", "table", "photos"]}.items():
        command = [*COMMAND, name, *words]
        timed(f"orientprobe {name}", lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True))  # noqa: B023
    timed("export, with torch imported", lambda: export(adapter, folder / "again"))
    timed("predict, with torch imported", lambda: orientprobe.predict(folder / "photos", set="table", study=folder))
    features, frames = timed("study.features", lambda: orientprobe.open_study(folder).features("m", "table"))
    labels = {"categories": frames[["way"]], "numbers": frames[["light"]]}
    timed("evaluate", lambda: orientprobe.evaluate(features, photos=frames.photo, groups=frames.group, **labels))
    texts = study.table("choice_frames").text.fillna("")
    timed("parse_choice", lambda: [orientprobe.parse_choice(text, ["up", "down"]) for text in texts])
    return timed.seconds


def whole_study(folder: Path) -> None:
    waits = {f"{count:,} rows": _waits(folder / f"study of {count}", count) for count in ROWS}
    print(f"Seconds:\n{pd.DataFrame(waits).round(2)}")
