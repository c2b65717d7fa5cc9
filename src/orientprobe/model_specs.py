"""The specs of the jobs that fetch or run a model. They are read where torch is absent, too."""

from functools import cached_property
from typing import Any, ClassVar

from orientprobe.files import fingerprint
from orientprobe.keys import Keyed, Unkeyed
from orientprobe.specs import Place, Spec, Stored
from orientprobe.stimuli.recipe import Recipe


class LocalFile(Keyed):
    digest: str
    stamp: list[int]  # the file's size and dates when the digest was taken


class AdapterFile(Keyed):
    path: Unkeyed[str]
    digest: str


class FineTune(Keyed):
    """A folder with a PEFT adapter."""

    folder: Unkeyed[str]
    files: Unkeyed[dict[str, LocalFile]]
    digest: str


class Setup(Keyed):
    """Which model to load, and how to show it a frame."""

    folder: Unkeyed[str]
    checkpoint: Unkeyed[str] = ""
    revision: str = ""  # a commit, or the digest of a folder's files
    local_files: Unkeyed[dict[str, LocalFile]] = {}  # those that `revision` stands for, in a folder
    images: int = 1
    prompt: str | None = None  # given if the language model is needed
    system_prompt: str | None = None
    processor: dict[str, Any] = {}
    dtype: str = "auto"
    device: Unkeyed[str] = "cpu"
    quantize: str | None = None
    untrained_seed: int | None = None
    adapter: AdapterFile | None = None
    fine_tune: FineTune | None = None  # of which a twin takes only the processor

    @property
    def processor_folder(self) -> str:
        """A fine-tune's, if it was saved with one."""
        if self.fine_tune and {"preprocessor_config.json", "processor_config.json"} & self.fine_tune.files.keys():
            return self.fine_tune.folder
        return self.folder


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
    """One embeddings file for the files of a large set's shares."""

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
