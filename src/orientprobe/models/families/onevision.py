"""LLaVA-OneVision: tiled like LLaVA 1.6, with SigLIP's last block before its final norm.

Each image is processed alone, as in a flat list, which gives the paper's four tiles for two images.
`apply_chat_template` would give two.
"""

from orientprobe.models.families.llava_next import LlavaNext


class OneVision(LlavaNext):
    name = "onevision"
