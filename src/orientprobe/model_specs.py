"""The specs of the jobs that fetch or run a model. They are read where torch is absent, too."""

from functools import cached_property
from typing import ClassVar

from orientprobe.core.files import fingerprint
from orientprobe.core.keys import Keyed, Unkeyed
from orientprobe.models.setup import Setup
from orientprobe.specs import Place, Spec, Stored
from orientprobe.stimuli.recipe import Recipe


class Question(Keyed):
    rows: list[int]
    candidates: list[float]
    max_new_tokens: int
    temperature: float = 0
    seed: int = 0


class Download(Spec):
    rule = "download"
    checkpoint: str
    revision: str
    part: str  # vision or language
    model: Unkeyed[str]
    folder: Unkeyed[str]
    files: Unkeyed[list[str]]

    @property
    def path(self) -> str:
        return f"work/downloads/{self.key}"

    @property
    def owner(self) -> str:
        return self.model


class PlaceSpec(Spec):
    place: Place

    @property
    def owner(self) -> str:
        return self.place.model


class EmbeddingsSpec(PlaceSpec):
    """A job that writes an embeddings file."""

    initial: ClassVar[str] = ""  # of the key, by which Snakemake tells one rule's files from another's

    @cached_property
    def key(self) -> str:
        return self.initial + fingerprint(self.identity())[len(self.initial) :]

    @property
    def path(self) -> str:
        return self.place.embeddings(self.key)


class FrameSpec(PlaceSpec):
    """A job that draws a set's frames."""

    recipe: Recipe


class Pixels(FrameSpec, EmbeddingsSpec):
    rule = "stimuli"
    small: bool = False


class ModelSpec(FrameSpec):
    setup: Setup
    batch_size: Unkeyed[int | None] = None
    downloads: Unkeyed[list[str]] = []


class Extract(ModelSpec, EmbeddingsSpec):
    rule = "extract"
    taps: list[str]
    poolings: list[str] = ["flat"]
    keeps_tokens: bool = False


class Join(EmbeddingsSpec):
    """One embeddings file for the files of a large set's shards."""

    rule = "join"
    initial = "j"
    parts: list[Stored]


class Import(FrameSpec, EmbeddingsSpec):
    """Features that were made elsewhere."""

    rule = "take_in"
    initial = "i"
    file: Unkeyed[str]
    dataset: str
    digest: str
    rows: list[int]  # for each frame, its row in the file
    width: int


class Ask(ModelSpec):
    rule = "ask"
    version = 2
    question: Question

    @property
    def path(self) -> str:
        return f"answers/{self.place.stem}.{self.key}.jsonl"


class Steer(ModelSpec):
    rule = "steer"
    version = 2
    directions: str  # the path of the steps
    tap: str
    random_steps: int
    seed: int

    @property
    def path(self) -> str:
        return f"work/steering/{self.place.stem}.{self.key}.json"


class CheckModel(ModelSpec):
    rule = "check_model"
    tokens_per_frame: int  # that the tower encodes
    taps: list[str]

    @property
    def path(self) -> str:
        return f"work/checks/{self.place.model}.{self.key}.json"


ALL = (Download, Pixels, Extract, Join, Import, Ask, Steer, CheckModel)
