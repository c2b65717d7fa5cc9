"""The specs of the jobs that run a language model on stored image tokens."""

from pydantic import BaseModel

from orientprobe.answers.choices import Choice
from orientprobe.config.study import RepairKind
from orientprobe.core.keys import Unkeyed
from orientprobe.model_specs import ModelSpec
from orientprobe.specs import Stored


class OnTokens(ModelSpec):
    # The tokens follow from the recipe and the setup, whichever taps are stored beside them.
    tokens: Unkeyed[Stored]

    @property
    def borrowed(self) -> str:
        return self.tokens.path


class Choose(OnTokens):
    rule = "choose"
    questions: list[Choice]
    rows: list[int]
    repair: str = ""  # the path of the adapter to test
    shuffled_for: list[str] = []  # the questions that are also asked with the image tokens shuffled
    harm: list[str] = []  # prompts
    seed: int = 0

    @property
    def path(self) -> str:
        return f"work/choices/{self.place.stem}.{self.key}.json"


class TracePair(BaseModel):
    row: int
    donor: int  # the same photo at another angle
    other_photo: int  # at the same angle


class Trace(OnTokens):
    rule = "trace"
    question: Choice
    pairs: list[TracePair]
    windows: int
    seed: int

    @property
    def path(self) -> str:
        return f"work/traces/{self.place.stem}.{self.key}.json"


class Repair(OnTokens):
    rule = "repair"
    kind: RepairKind
    questions: list[Choice]
    train: list[int]
    validation: list[int]
    rank: int
    epochs: int
    learning_rate: float
    seed: int
    shuffled_labels: bool = False

    @property
    def path(self) -> str:
        run = "shuffled" if self.shuffled_labels else self.seed
        return f"adapters/{self.place.stem}/{self.kind}-{run}.{self.key}.safetensors"


ALL = (Choose, Trace, Repair)
