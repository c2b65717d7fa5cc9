"""SmolVLM and Idefics3."""

from typing import Any, ClassVar

from orientprobe.models.families.general import Family


class SmolVLM(Family):
    name = "smolvlm"
    takes_images_alone = True
    tower_paths = ("vision_model",)
    projector_paths = ("connector",)
    # Splitting would blow a small frame up into 17 tiles.
    processor_defaults: ClassVar[dict[str, Any]] = {"do_image_splitting": False}
