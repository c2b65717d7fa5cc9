"""LLaVA 1.6: the whole image, then 2 to 4 tiles of it.

All frames of a set have one size, so no batch is ever padded with empty tiles.
"""

from orientprobe.models.families.general import Family


class LlavaNext(Family):
    name = "llava_next"
    takes_images_alone = True
    tower_paths = ("vision_tower",)
    projector_paths = ("multi_modal_projector",)
