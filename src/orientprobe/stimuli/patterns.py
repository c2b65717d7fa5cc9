"""The paper's synthetic backgrounds, centred on the frame."""

import numpy as np
from PIL import Image

SIZE, CELL, LINE = (500, 375), 50, 3
# The turn, in degrees, after which a pattern looks the same.
PERIODS = {"chessboard": 90, "grid": 90, "horizontal": 180, "vertical": 180}


def draw_pattern(name: str, size: tuple[int, int]) -> Image.Image:
    # Each pixel is 4 samples wide, since a line's edge can fall inside one.
    across, down = ((np.arange(4 * side) + 0.5).reshape(side, 4) / 4 - side / 2 for side in size)
    if name == "chessboard":
        x, y = ((np.floor(axis / CELL + 0.5) % 2).mean(axis=1) for axis in (across, down))
        white = np.outer(y, x) + np.outer(1 - y, 1 - x)
    else:
        x, y = ((np.abs((axis + CELL / 2) % CELL - CELL / 2) > LINE / 2).mean(axis=1) for axis in (across, down))
        white = np.outer(np.ones_like(y) if name == "vertical" else y, np.ones_like(x) if name == "horizontal" else x)
    return Image.fromarray(np.round(255 * white).astype(np.uint8)).convert("RGB")
