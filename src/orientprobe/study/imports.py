"""The spec of the job that takes in features made elsewhere."""

import math
import re

from orientprobe.config.limits import MAX_FLAT_FRAMES, MAX_POOLED_WIDTH
from orientprobe.core.errors import StudyError
from orientprobe.core.files import file_digest
from orientprobe.costs import DISK_RATE
from orientprobe.model_specs import Import
from orientprobe.specs import Cost, Place
from orientprobe.stimuli.collection import locate
from orientprobe.stimuli.recipe import Recipe
from orientprobe.stimuli.row_labels import matching_rows, read_row_labels
from orientprobe.storage.foreign import open_foreign
from orientprobe.study.survey import SurveyedStudy


def plan_import(study: SurveyedStudy, place: Place, recipe: Recipe) -> Import:
    given = study.config.features[place.model][place.set]
    written = given.file
    try:
        if len(study.recipes[place.set]) > 1 and "{scale}" not in written:
            raise StudyError("this set has several scales. Put {scale} in the file's name.")
        name, *after_colon = re.split(r"(?i)(?<=\.h5):|(?<=\.hdf5):", written.replace("{scale}", place.scale))
        dataset = after_colon[0] if after_colon else ""
        with open_foreign(path := locate(name, study.folders), dataset) as foreign:
            labels = foreign.labels
            if given.labels:
                labels = read_row_labels(locate(given.labels.replace("{scale}", place.scale), study.folders), recipe)
            rows = matching_rows(labels, len(foreign.features), recipe, path)
            width = math.prod(foreign.features.shape[1:])
        if width > MAX_POOLED_WIDTH and len(rows) > MAX_FLAT_FRAMES:
            raise StudyError(
                f"past {MAX_FLAT_FRAMES:,} frames, the limit is {MAX_POOLED_WIDTH:,} features. Average them."
            )
    except StudyError as error:
        raise StudyError(f"features.{place.model}.{place.set}: {error}") from None
    disk = 4 * width * len(rows)
    return Import(
        place=place,
        recipe=recipe,
        file=str(path),
        dataset=dataset,
        digest=study.memo.get(path, file_digest),
        rows=rows,
        width=width,
        cost=Cost(seconds=2 + 3 * disk / DISK_RATE, memory_mb=1500, disk=disk),
    )
