"""What a job is to make. A spec's key stands in its output's name, so a stale file is a missing file."""

import re
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict

from orientprobe.core.keys import Keyed, Unkeyed

Role = Literal["trained", "untrained", "pixels"]


class Cost(BaseModel):
    seconds: float = 1
    threads: int = 1
    memory_mb: float = 1000
    disk: float = 0
    download: float = 0
    frames: int = 0
    gpu: bool = False
    known: bool = True


class Place(BaseModel):
    """One source of features, on one set at one scale."""

    model_config = ConfigDict(frozen=True)
    role: Role
    model: str  # empty for the pixels, which all models share
    set: str
    scale: str
    turned_back: bool = False  # the frames of the interpolation check

    @property
    def stem(self) -> str:
        """{source}/{set}/{scale}. No name in a config can look like a control's."""
        source = {"trained": self.model, "untrained": f"_untrained-{self.model}", "pixels": "_pixels"}[self.role]
        return f"{source}/{self.set}{'+back' if self.turned_back else ''}/{self.scale}"

    def embeddings(self, key: str) -> str:
        """The path of its features, below results/."""
        return f"embeddings/{self.stem}.{key}.h5"

    def but(self, **changes: Any) -> "Place":
        return self.model_copy(update=changes)

    def control(self, role: Role) -> "Place":
        return self.but(role=role, model="" if role == "pixels" else self.model)


class Spec(Keyed):
    rule: ClassVar[str]
    version: ClassVar[int] = 1  # raise it when a change to the code changes what the rule writes
    cost: Unkeyed[Cost] = Cost()
    waits_for: Unkeyed[list[str]] = []  # the borrowed file, unless the job is finished and that is gone

    def identity(self) -> Any:
        return [self.rule, self.version, super().identity()]

    @property
    def path(self) -> str:
        """Of the output, below results/. The rule's output has the same pattern."""
        raise NotImplementedError

    @property
    def borrowed(self) -> str:
        """The path of a file that saves the job work, but is not in its key: any such file would give the same."""
        return ""

    @property
    def title(self) -> str:
        """Tells the job from others of its rule, in the terminal."""
        return re.sub(r"^(work/)?\w+/|\.?[0-9a-fij][0-9a-f]{19}.*", "", self.path)

    @property
    def owner(self) -> str:
        """The model in whose row of the plan this job counts."""
        return ""


class Stored(BaseModel):
    """An embeddings file, as those who read it know it."""

    place: Place
    key: str
    released_key: Unkeyed[str] = ""  # what the file says in place of its key, if 0.1.0 made it

    @property
    def path(self) -> str:
        return self.place.embeddings(self.key)
