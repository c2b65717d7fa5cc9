"""A set at one scale, with its files found and its sizes fixed: all that rendering needs."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from orientprobe.stimuli.patterns import PERIODS
from orientprobe.store import Labels

# How much of the label θ the foreground and the background turn, clockwise.
CONDITIONS = {"fg": (1.0, 0.0), "bg": (0.0, -1.0), "bg_fg": (0.5, -0.5)}


class Photo(BaseModel):
    """One subject at several angles. `files` has one file an angle if they are already rotated."""

    name: str
    angles: list[float]
    files: list[str] = []


class Recipe(BaseModel):
    kind: Literal["whole", "in_place", "blended", "frames"]
    photos: list[Photo]
    size: tuple[int, int] | None  # None only in a dry run that lacks the pictures
    resample: str = "bicubic"
    and_back: bool = False  # the interpolation check: turn by θ, then by −θ
    background: str | None = None
    crop: int | None = None
    radius: float | None = None
    condition: str = "fg"
    objects: list[dict[str, Any]] = []

    @property
    def frames(self) -> int:
        return sum(len(photo.angles) for photo in self.photos)

    @property
    def period(self) -> int | None:
        """The turn after which frames repeat, if only a pattern turns."""
        return PERIODS.get((self.background or "").removeprefix("pattern:")) if self.condition == "bg" else None

    def labels(self) -> Labels:
        angle = np.concatenate([photo.angles for photo in self.photos])
        names = np.repeat([photo.name for photo in self.photos], [len(photo.angles) for photo in self.photos])
        foreground, background = (1.0, 1.0) if self.kind == "whole" else CONDITIONS[self.condition]
        return Labels(angle, names, angle * foreground + 0.0, angle * background + 0.0)
