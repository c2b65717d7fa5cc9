"""Copies features that were made elsewhere into an embeddings file, in the order of the set's frames."""

from pathlib import Path

import numpy as np

from orientprobe.core.errors import StudyError, changed_file
from orientprobe.core.files import file_digest
from orientprobe.core.progress import counted
from orientprobe.stages.take_in.foreign import open_foreign
from orientprobe.stages.take_in.spec import TAP, Import
from orientprobe.storage.features import BLOCK_VALUES
from orientprobe.storage.writer import Writer


def run(spec: Import, results: Path, output: Path) -> None:
    source, step = Path(spec.file), max(1, BLOCK_VALUES // spec.width)
    if file_digest(source) != spec.digest:
        raise changed_file(source)
    attributes = {"source": "trained", "checkpoint": source.name, "revision": spec.digest, "dtype": "float32"}
    attributes |= {"made_elsewhere": "yes", "settings": spec.store_key}
    writer = Writer(
        output, spec.recipe.labels(), {TAP: ((spec.width,), np.dtype(np.float32))}, attributes, resume=False
    )
    with open_foreign(source, spec.dataset) as foreign:
        starts = range(0, len(spec.rows), step)
        for start in counted(starts, "blocks", len(starts)):
            rows, places = np.unique(spec.rows[start : start + step], return_inverse=True)
            is_a_run = rows[-1] - rows[0] < len(rows)  # which HDF5 reads far quicker than a list
            block = foreign.features[slice(rows[0], rows[-1] + 1) if is_a_run else rows][places].astype(np.float32)
            if not np.isfinite(block).all():
                raise StudyError(f"{source} holds NaN or infinity. Compute the features again, in float32 if need be.")
            writer.append({TAP: block})
    writer.finish()
