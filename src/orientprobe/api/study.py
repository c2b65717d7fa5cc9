"""A finished study, for a notebook."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from orientprobe.config.taps import main_pooling
from orientprobe.core.errors import StudyError, suggestion
from orientprobe.jobs.place import Place, Role
from orientprobe.report.contents import Contents
from orientprobe.report.figures import drawn
from orientprobe.report.parts import Wanted
from orientprobe.storage.embeddings import Embeddings
from orientprobe.storage.tables import read_table
from orientprobe.study.migrations import load_any_spec
from orientprobe.study.report import all_figures, all_findings, contents_of
from orientprobe.study.summary import Summary
from orientprobe.study.tables import TABLE_COLUMNS


class FrameFeatures(NamedTuple):
    features: np.ndarray  # [frames, features]
    frames: pd.DataFrame  # each row's photo, group and labels

    def __repr__(self) -> str:
        return f"FrameFeatures(features={self.features.shape}, frames={list(self.frames)})"


class _Tables(Mapping[str, pd.DataFrame]):
    """Each is read when it is asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # An earlier release had fewer.
        self.names = [name for name in TABLE_COLUMNS if (folder / f"{name}.tsv").exists()]

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self.names:
            raise KeyError(f"There is no table '{name}'. {suggestion(name, self.names)}")
        return read_table(self.folder / f"{name}.tsv", low_memory=False)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"Tables({', '.join(self)})"


def tap_and_pooling(stored: Embeddings, tap: str | None, pooling: str | None) -> tuple[str, str]:
    tap = tap or ("encoder" if "encoder" in stored.taps else stored.taps[0])
    if tap not in stored.taps:
        raise StudyError(f"This model has no tap '{tap}'. {suggestion(tap, stored.taps)}")
    if pooling not in (None, *(poolings := stored.poolings(tap))):
        raise StudyError(f"This set has no pooling '{pooling}'. Choose from: {', '.join(poolings)}.")
    return tap, pooling or main_pooling(poolings)


class FinishedStudy:
    def __init__(self, results: Path, summary: Summary) -> None:
        self.results, self.summary = results, summary
        self.tables: Mapping[str, pd.DataFrame] = _Tables(results / "tables")

    def __repr__(self) -> str:
        models = sorted({case.model for case in self.summary.cases} - {""})
        return f"FinishedStudy(models={models}, sets={list(self.summary.config.sets)})"

    def features(
        self,
        model: str,
        set: str,
        scale: float = 1,
        tap: str | None = None,
        pooling: str | None = None,
        source: Role = "trained",
    ) -> FrameFeatures:
        """By default, the model's `encoder` or only tap, in the pooling that keeps the most."""
        if source not in ("trained", "untrained", "pixels"):
            raise StudyError(f"There is no source '{source}'. Choose from: trained, untrained, pixels.")
        place = Place(role="trained", model=model, set=set, scale=f"{float(scale):g}").control(source)
        with Embeddings(self.embeddings_path(place)) as stored:
            tap, found = tap_and_pooling(stored, tap, None if source == "pixels" else pooling)  # pixels take any
            frames = pd.DataFrame(asdict(stored.labels))
            recipe = self.summary.recipe(self.results, set, place.scale)
            groups = recipe.groups()
            frames["group"] = [groups.get(photo, photo) for photo in frames.photo]
            frames = frames if recipe.is_turned else frames[["photo", "group"]]
            frames = frames.assign(**{target.name: target.labels for target in recipe.target_labels()})
            return FrameFeatures(stored.pooled(tap, pooling or found)[:], frames)

    def embeddings_path(self, place: Place) -> Path:
        stems = [name.removeprefix("embeddings/").removesuffix(".h5") for name in self.summary.links if ".h5" in name]
        if place.stem not in stems:
            raise StudyError(f"This study has no features for {place.stem}. {suggestion(place.stem, stems)}")
        if not (path := self.results / self.summary.links[name := f"embeddings/{place.stem}.h5"]).exists():
            raise StudyError(f"{path} has been deleted. 'snakemake results/{name}' makes it again.")
        return path

    @cached_property
    def _contents(self) -> Contents:
        return contents_of(self.summary, self.results)

    @cached_property
    def _figures(self) -> dict[str, Wanted]:
        return {f"{each.section}/{each.name}": each for each in all_figures(self._contents)}

    @property
    def findings(self) -> list[str]:
        """The report's sentences, strongest evidence first."""
        return [finding.text for finding in all_findings(self._contents.tables)]

    @property
    def figures(self) -> list[str]:
        return list(self._figures)

    def figure(self, name: str = "overview/overview") -> Figure:
        """One of `figures`, drawn again, so that it can be changed and saved."""
        if name not in self._figures:
            raise StudyError(f"There is no figure '{name}'. {suggestion(name, self._figures)}")
        return drawn(self._figures[name])


def open_study(folder: Path | str = ".") -> FinishedStudy:
    """The study whose `results` lie in this folder."""
    folder = Path(folder).expanduser().absolute()
    results = folder / "results" if (folder / "results").is_dir() else folder
    marker = next(results.glob("work/current/*"), None)
    if not marker or not any(results.glob("tables/*.tsv")):
        raise StudyError(f"{folder} holds no finished study. Run 'snakemake' there, or name the study's folder.")
    summary = load_any_spec(results, marker.name)
    assert isinstance(summary, Summary)
    return FinishedStudy(results, summary)
