"""Which parts of a frame's flat features repeat, so that they can be stored once."""

from collections.abc import Mapping, Sequence

import numpy as np

from orientprobe.models.runner import Runner
from orientprobe.models.taps import Tap


def tile_copies(
    runner: Runner, size: tuple[int, int], taps: Mapping[str, Tap], shapes: Mapping[str, Sequence[int]]
) -> dict[str, int]:
    """For each tap that has tokens for each image: in how many equal parts they come."""
    # Tiles that are equal for noise are equal for any picture of this size.
    noise = np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    pixels = runner.pixels(noise)["pixel_values"]
    tiles = pixels.shape[1] if pixels.ndim == 5 and (pixels == pixels[:, :1]).all() else 1
    return {
        name: tiles if tap.place != "image_tokens" and shapes[name][0] == runner.setup.images * tiles else 1
        for name, tap in taps.items()
        if not tap.gives_one_vector
    }
