"""A study's probes, on new pictures."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

from orientprobe.api.study import open_study, tap_and_pooling
from orientprobe.config.sets import TURN
from orientprobe.core.errors import StudyError, suggestion
from orientprobe.core.files import FileMemo
from orientprobe.core.progress import waiting
from orientprobe.jobs.case import Case
from orientprobe.jobs.place import Place
from orientprobe.prediction.features import extract_like, extraction_of
from orientprobe.prediction.pictures import NewPicture, framed_like, read_pictures
from orientprobe.prediction.probes import SetProbes
from orientprobe.prediction.straighten import places_for
from orientprobe.prediction.straighten import straighten as write_upright
from orientprobe.stimuli.recipe import Recipe
from orientprobe.storage.embeddings import Embeddings


class Predictions(NamedTuple):
    table: pd.DataFrame  # `file`, and a column for each target
    notes: list[str]  # what error to expect


def _case(cases: Sequence[Case], **wanted: str | None) -> Case:
    """What is left out may have one value alone."""
    for key, value in wanted.items():
        if not (known := {getattr(case, key) for case in cases}):
            raise StudyError("This study has no finished probe. Give a set angles or 'targets', and run 'snakemake'.")
        if value is None and len(known) > 1:
            raise StudyError(f"Name the {key}. Choose from: {', '.join(sorted(known))}.")
        if value not in (None, *known):
            raise StudyError(f"There is no probe for the {key} '{value}'. {suggestion(str(value), known)}")
        cases = [case for case in cases if value in (None, getattr(case, key))]
    return cases[0]


def _notes_on(pictures: Sequence[NewPicture], recipe: Recipe, left_out: Sequence[Path]) -> Iterable[str]:
    trained_on = {file.digest for photo in recipe.photos for file in photo.files}
    if seen := sum(each.file.digest in trained_on for each in pictures):
        yield f"The probe was trained on {seen:,} of these pictures, so those are no test of it."
    if left_out:
        yield f"Files that are no pictures were left out: {len(left_out):,}, such as {left_out[0]}."


def predict(
    pictures: str | Path | Iterable[str | Path],
    model: str | None = None,
    set: str | None = None,
    *,
    study: Path | str = ".",
    scale: float | None = None,
    tap: str | None = None,
    pooling: str | None = None,
    straighten: Path | str | None = None,
) -> Predictions:
    """Read each target of a finished study's set from new pictures: files, or folders of them.

    model, set, scale: needed where the study has several.
    tap, pooling: by default the encoder, in the pooling that keeps the most.
    straighten: a folder for upright copies.
    """
    finished = open_study(study)
    results, config = finished.results, finished.summary.config
    probed = [case for case in finished.summary.cases if case.model and "probe" in case.files]
    case = _case(probed, model=model, set=set, scale=None if scale is None else f"{scale:g}")
    path = finished.embeddings_path(Place(role="trained", model=case.model, set=case.set, scale=case.scale))
    extraction, recipe = extraction_of(results, path), finished.summary.recipe(results, case.set, case.scale)
    if straighten and not (recipe.is_turned and recipe.condition == "fg"):
        raise StudyError(f"The probes of {case.set} do not read how far a picture is turned, so cannot straighten it.")
    left_out: list[Path] = []
    with TemporaryDirectory() as scratch, Embeddings(path) as stored, waiting("Predicting"):
        tap, pooling = tap_and_pooling(stored, tap, pooling)
        given = [pictures] if isinstance(pictures, str | Path) else list(pictures)
        new = read_pictures(given, FileMemo(Path(scratch, "memo.json")), left_out)
        frames, files = framed_like(recipe, config.sets[case.set], new), [each.file for each in new]
        if pooling == "flat" and recipe.kind == "items" and any(file.size != recipe.size for file in files):
            raise StudyError(f"Flat features need pictures of the set's size, {recipe.size}. Use the pooling 'mean'.")
        places = places_for(files, Path(straighten).expanduser()) if straighten else []
        with ThreadPoolExecutor(1) as beside:  # while torch is imported
            fitting = beside.submit(
                lambda: SetProbes(stored.pooled(tap, pooling), recipe, config, case.untested_photos)
            )
            extract_like(extraction, frames, tap, pooling, Path(scratch, "new.h5"))
        probes = fitting.result()
        with Embeddings(Path(scratch, "new.h5")) as extracted:
            labels, order = (
                probes.labels(extracted.pooled(tap, pooling)),
                np.argsort(extracted.labels.photo.astype(int)),
            )
        table = pd.DataFrame(
            {"file": [each.name for each in new]} | {name: each[order] for name, each in labels.items()}
        )
        if straighten:
            write_upright(files, table[TURN], places)
    return Predictions(table, [*probes.expectations(), *_notes_on(new, recipe, left_out)])
