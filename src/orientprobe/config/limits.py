"""The sizes at which a study is refused, or is treated otherwise."""

MIN_ANGLES = 5
MAX_FRAMES = 1_000_000
MAX_FLAT_FRAMES = 10_000  # the dual solver's memory grows with the square of this
MAX_POOLED_WIDTH = 20_000  # and the primal one's with the square of this
MANY_PHOTOS = 20
MAX_SIDE = 1024
MAX_EXTRACTIONS = 5_000
MAX_OPTIONS = 26
MAX_CLASSES = 1000
ASK_BATCH = {"cpu": 12, "cuda": 32}
PASS_TOKENS = {"cpu": 1024, "cuda": 8192}  # a training step is split into passes of at most this
KEPT_VECTORS = 25  # that a backward pass keeps, for each token and layer, in the language model's width
MOST_KEPT_BYTES = 4e9


def recomputes_layers(layers: int, width: int, prompt_tokens: int, value_bytes: int, device: str) -> bool:
    """Whether training uses gradient checkpointing, which costs a third more time."""
    return KEPT_VECTORS * layers * width * max(prompt_tokens, PASS_TOKENS[device]) * value_bytes > MOST_KEPT_BYTES


def solves_in_primal(frames: int, width: int, many_photos: bool) -> bool:
    """The dual solver leaves out each group in turn to choose alpha, which small sets are worth the time for."""
    return frames > MAX_FLAT_FRAMES or (many_photos and frames > max(width, 1000))
