"""The spec of the job that takes in features made elsewhere."""

import math
import re
import unicodedata

from orientprobe.config import MAX_FLAT_FRAMES, MAX_POOLED_WIDTH, Frames
from orientprobe.costs import DISK_RATE
from orientprobe.errors import StudyError
from orientprobe.files import file_digest
from orientprobe.model_specs import Import
from orientprobe.specs import Cost, Place
from orientprobe.stimuli.collection import locate
from orientprobe.stimuli.manifest import read_manifest
from orientprobe.stimuli.recipe import Recipe
from orientprobe.storage.foreign import matching_rows, open_foreign
from orientprobe.study.survey import SurveyedStudy


def plan_import(study: SurveyedStudy, place: Place, recipe: Recipe) -> Import:
    written = study.config.features[place.model][place.set]
    try:
        if len(study.recipes[place.set]) > 1 and "{scale}" not in written:
            raise StudyError("this set has several scales. Put {scale} in the file's name.")
        name, *after_colon = re.split(r"(?i)(?<=\.h5):|(?<=\.hdf5):", written.replace("{scale}", place.scale))
        dataset = after_colon[0] if after_colon else ""
        with open_foreign(path := locate(name, study.folders), dataset) as foreign:
            rows = matching_rows(foreign, recipe.labels(), _usual_rows(study, place, recipe), path)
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


def _usual_rows(study: SurveyedStudy, place: Place, recipe: Recipe) -> list[int]:
    """A file without labels follows the set's manifest, or else runs by photo and then by angle."""
    pictures = study.config.sets[place.set]
    if isinstance(pictures, Frames) and pictures.manifest:
        entries = read_manifest(locate(pictures.manifest, study.folders), unit=pictures.unit)
        line = {unicodedata.normalize("NFC", str(entry.file)): index for index, entry in enumerate(entries)}
        order = [(line[unicodedata.normalize("NFC", file.path)], 0) for photo in recipe.photos for file in photo.files]
    else:
        photos = {photo.name: index for index, photo in enumerate(study.recipes[place.set][place.scale].photos)}
        order = [(photos[photo.name], index) for photo in recipe.photos for index in range(len(photo.angles))]
    rank = {frame: row for row, frame in enumerate(sorted(order))}
    return [rank[frame] for frame in order]
