"""Openly licensed photos that ship inside scikit-image, scikit-learn and matplotlib."""

from importlib.util import find_spec
from pathlib import Path

from orientprobe.core.errors import StudyError, suggestion

# name: (package, file, credit)
SAMPLES = {
    "astronaut": ("skimage", "data/astronaut.png", "NASA, public domain"),
    "brick": ("skimage", "data/brick.png", "CC0Textures, CC0"),
    "camera": ("skimage", "data/camera.png", "Lav Varshney, CC0"),
    "cat": ("skimage", "data/chelsea.png", "Stefan van der Walt, CC0"),
    "china": ("sklearn", "datasets/images/china.jpg", "danielbuechele on Flickr, CC BY 2.0"),
    "clock": ("skimage", "data/clock_motion.png", "Stefan van der Walt, public domain"),
    "coffee": ("skimage", "data/coffee.png", "Rachel Michetti, CC0"),
    "coins": ("skimage", "data/coins.png", "Brooklyn Museum, no known restrictions"),
    "flower": ("sklearn", "datasets/images/flower.jpg", "vultilion on Flickr, CC BY 2.0"),
    "grass": ("skimage", "data/grass.png", "linolafett on DeviantArt, CC0"),
    "gravel": ("skimage", "data/gravel.png", "CC0Textures, CC0"),
    "hopper": ("matplotlib", "mpl-data/sample_data/grace_hopper.jpg", "James S. Davis, US Navy, public domain"),
    "horse": ("skimage", "data/horse.png", "Andreas Preuss, CC0"),
    "hubble": ("skimage", "data/hubble_deep_field.jpg", "NASA, public domain"),
    "motorcycle": ("skimage", "data/motorcycle_left.png", "Middlebury 2014 stereo data, Scharstein et al."),
    "retina": ("skimage", "data/retina.jpg", "Mikael Häggström, CC0"),
    "rocket": ("skimage", "data/rocket.jpg", "SpaceX, public domain"),
    "text": ("skimage", "data/text.png", "Wikimedia Commons, public domain"),
}
SAMPLES["chelsea"] = SAMPLES["cat"]  # scikit-image's own name for it


def sample_path(name: str) -> Path:
    if name not in SAMPLES:
        raise StudyError(f"there is no photo 'sample:{name}'. {suggestion(name, SAMPLES)}")
    package, file, _ = SAMPLES[name]
    installed = find_spec(package)  # found, not imported, which would take a second
    assert installed and installed.origin
    return Path(installed.origin).parent / file
