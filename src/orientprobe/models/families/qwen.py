"""Qwen2.5-VL: no tiles. The projector sits inside the tower, and reads tokens in window order."""

from orientprobe.models.families.general import Family


class Qwen(Family):
    name = "qwen2_5_vl"
    tower_paths = ("visual",)
    projector_paths = ("visual.merger",)
    refused_dtypes = ("float16",)  # the tower overflows
