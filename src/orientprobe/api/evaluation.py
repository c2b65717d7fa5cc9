"""The workflow's splits, controls and intervals, for any array."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import ValidationError

from orientprobe.api.inputs import checked_angles, checked_features, checked_labels
from orientprobe.config.limits import MIN_ANGLES
from orientprobe.config.study import ProbeSettings
from orientprobe.core.errors import StudyError
from orientprobe.core.progress import counted, waiting
from orientprobe.probing.protocol import splits_for
from orientprobe.probing.splits import all_folds, numbered
from orientprobe.stages.probe.result import Probed
from orientprobe.stages.probe.run import fit_splits, scores_of
from orientprobe.stages.probe.tables import COLUMNS, probe_rows
from orientprobe.storage.tables import data_frames

ONLY_CASE = {"model": "model", "set": "set", "scale": "1"}
TAP, POOLING = "encoder", "flat"
OWN_SOURCES = ("trained", "shuffled", "nearest", "chance")


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Three of the workflow's tables. docs/outputs.md has their columns."""

    probes: pd.DataFrame
    predictions: pd.DataFrame
    comparisons: pd.DataFrame

    def __repr__(self) -> str:
        errors = self.probes.pivot_table(index="split", columns="source", values="mae", sort=False)
        return f"Evaluation, mean error in degrees:\n{errors.round(2)}"


def evaluate(
    features: Any,
    angles: ArrayLike,
    photos: ArrayLike | None = None,
    controls: Mapping[str, Any] | None = None,
    *,
    groups: ArrayLike | None = None,
    probe: Mapping[str, Any] | None = None,
    seed: int = 0,
    unit: str | float | None = None,
) -> Evaluation:
    """Score features as a study would. They are the source `trained`.

    photos: each frame's photo. With several, photos are held out.
    controls: other features of the same frames, such as {"untrained": ..., "pixels": ...}.
    groups: each frame's group, if photos are to be held out together. Copies of a photo need one.
    probe, seed: as the config's keys of these names.
    unit: as for `fit_probe`.
    """
    angle = checked_angles(angles, unit)
    if taken := [name for name in controls or {} if name in OWN_SOURCES]:
        raise StudyError(f"controls: every evaluation has a source '{taken[0]}'. Choose another name.")
    given = {"trained": features, **(controls or {})}
    sources = {
        name: checked_features(each, angle, "features" if name == "trained" else name) for name, each in given.items()
    }
    named = np.full(len(angle), "photo", object) if photos is None else checked_labels(photos, angle, "photos")
    group_of = {} if groups is None else _group_of_each_photo(named, checked_labels(groups, angle, "groups"))
    numbering = numbered(named, group_of)
    photo = numbering.photo
    by_photo = np.split(angle[np.argsort(photo, kind="stable")], np.cumsum(np.bincount(photo))[:-1])
    settings = _settings(probe or {})
    protocol = splits_for(settings, by_photo, flat_is_asked="flat" in (settings.pooling or []))
    if not (folds := all_folds(angle, photo, protocol, numbering.group)):
        raise StudyError(f"Nothing can be held out. Give at least {MIN_ANGLES} distinct angles, or several photos.")
    found: dict[Any, Probed] = {}
    with waiting("Evaluating"):
        for name, each in counted(sources.items(), "sources", len(sources)):
            splits = fit_splits(each, angle, folds, protocol.shuffles, seed)
            scores = {split: scores_of(probes, angle) for split, probes in splits.items()}
            by_tap = {"pixels" if name == "pixels" else TAP: {POOLING: scores}}
            found[name] = Probed(angle=angle, scores=by_tap, made_by={}, **numbering._asdict())
        columns = {name: COLUMNS[name] for name in ("probes", "predictions", "comparisons")}
        return Evaluation(**data_frames(columns, probe_rows(ONLY_CASE, found, seed, wanted=columns)))


def _settings(given: Mapping[str, Any]) -> ProbeSettings:
    try:
        return ProbeSettings.model_validate(dict(given))
    except ValidationError as error:
        problem = error.errors()[0]
        raise StudyError(f"{'.'.join(['probe', *map(str, problem['loc'])])}: {problem['msg']}") from None


def _group_of_each_photo(photos: np.ndarray, groups: np.ndarray) -> dict[str, str]:
    group_of: dict[str, str] = {}
    for photo, group in zip(photos, groups, strict=True):
        if group_of.setdefault(photo, group) != group:
            raise StudyError(
                f"groups: the frames of '{photo}' are in two groups. Give 'photos', and each photo one group."
            )
    return group_of
