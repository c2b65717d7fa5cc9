"""A small study with targets, and with rows that have their own questions."""

import numpy as np
import pandas as pd
from PIL import Image

from tests.checkpoints import build
from tests.helpers import Workflow
from tests.stimuli.test_items import in_base64, noise


def make_items_study(folder):
    build("smolvlm", folder / "vlm")
    rows = []
    for number in range(40):
        side, brightness = ("left", "=right")[number % 2], 3 * number
        pixels = np.asarray(noise(number, (30 + number % 3 * 20, 40))) // 4 + brightness
        pixels[:, slice(15) if side == "left" else slice(-15, None), 0] = 250
        picture = Image.fromarray(pixels.astype(np.uint8))
        picture.save(folder / f"{number}.png")
        asked = {"question": "Where?", "A": "left", "B": "=right", "answer": side, "category": "ab"[number // 20]}
        rows.append({"file": f"{number}.png", "side": side, "brightness": brightness, "pair": number // 2} | asked)
    pd.DataFrame(rows).to_csv(folder / "m.csv", index=False)
    bench = [row | {"image": in_base64(Image.open(folder / row["file"]))} for row in rows[:3]]
    pd.DataFrame(bench).drop(columns="file").to_csv(folder / "bench.tsv", sep="\t", index_label="index")
    model = {"checkpoint": "vlm", "dtype": "float32", "untrained": False, "choose": ["views", "bench"]}
    sets = {
        "views": {"kind": "items", "manifest": "m.csv", "targets": {"side": "category", "brightness": "number"}},
        "bench": {"kind": "items", "manifest": "bench.tsv"},
    }
    return Workflow(folder, {"models": {"vlm": model | {"max_new_tokens": 2}}, "sets": sets})
