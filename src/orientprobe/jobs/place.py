"""Whose features a job is about, and on which set."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from orientprobe.storage.embeddings import Embeddings

Role = Literal["trained", "untrained", "pixels"]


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


class Stored(BaseModel):
    """An embeddings file, as those who read it know it."""

    place: Place
    key: str

    @property
    def path(self) -> str:
        return self.place.embeddings(self.key)

    def open(self, results: Path) -> Embeddings:
        return Embeddings(results / self.path)

    def anonymous(self, store_keys: Mapping[str, str]) -> "Stored":
        return Stored(place=NOWHERE, key=store_keys[self.path])


NOWHERE = Place(role="trained", model="", set="", scale="")
