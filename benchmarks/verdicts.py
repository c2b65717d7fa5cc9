"""How often a report claims something in simulated studies, where the truth is known."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from orientprobe.core.angles import to_plane
from orientprobe.probing.columns import Columns
from orientprobe.probing.protocol import Protocol
from orientprobe.probing.solve import fit_columns
from orientprobe.probing.splits import all_folds, numbered
from orientprobe.probing.targets import Angle
from orientprobe.stages.probe.result import Probed
from orientprobe.stages.probe.run import split_scores
from orientprobe.stages.probe.tables import probe_rows
from orientprobe.storage.tables import data_frames
from orientprobe.study.report import all_findings
from orientprobe.study.tables import TABLE_COLUMNS

CLAIM = re.compile(r"carry orientation|gets the credit|The probe (beats|loses to)|is worse than guessing")
WIDTH = 24


def simulated_findings(
    random: np.random.Generator, photos: int, sources: int, signal: float = 0, frames: int = 0
) -> str:
    """Of sources and a pixel control that are all equally good. With `frames`, of one photo at that many angles."""
    if frames:
        angle, photo = np.arange(frames) * 360 / frames, np.zeros(frames, int)
    else:
        angle = (random.uniform(0, 90, (photos, 1)) + np.arange(0, 360, 90)).ravel()
        photo = np.repeat(np.arange(photos), 4)

    folds = all_folds(angle, photo, Protocol(arcs=[], by_angle=bool(frames)))
    numbering = numbered(photo.astype(str), {})._replace(photo=photo, group=photo)

    def probed(tap: str) -> Probed:
        code = to_plane(angle)[:, None].view(float) @ np.linalg.qr(random.standard_normal((WIDTH, 2)))[0].T
        features = signal * code + random.standard_normal((photos, WIDTH))[photo] + random.standard_normal(code.shape)
        columns = Columns([target := Angle(angle)], shuffles=20)
        scores = split_scores(fit_columns(features, columns, folds, 0), columns.spans[0], is_turn=True)
        return Probed.of(target, numbering, {tap: {"mean": scores}})

    pixels, rows = probed("pixels"), []
    for number in range(sources):
        place = {"model": f"m{number}", "set": "set", "scale": "1"}
        found = probe_rows(place, {"trained": probed("encoder"), "pixels": pixels}, 0, wanted=())
        rows += (row for row in found if row[0] in ("probes", "comparisons"))
    tables = data_frames(TABLE_COLUMNS, rows)
    tables = {name: table.astype(object) if table.empty else table for name, table in tables.items()}
    size = {"photos": photos, "groups": photos, "frames": len(angle), "ambiguous_frames": 0}
    tables["sets"] = pd.DataFrame([{"set": "set", "scale": "1", "condition": "fg"} | size])
    return " ".join(each.text for each in all_findings(tables))


def suggested_photos(text: str) -> int | None:
    found = re.search(r"sense of upright\..*?About ([\d,]+) photos", text)
    return int(found[1].replace(",", "")) if found else None


def verdicts(folder: Path) -> None:
    random = np.random.default_rng(1)
    for photos, frames, sources, runs in ((12, 0, 12, 200), (24, 0, 12, 200), (24, 0, 1, 400), (1, 60, 12, 400)):
        texts = [simulated_findings(random, photos, sources, frames=frames) for _ in range(runs)]
        false = sum(bool(CLAIM.search(text)) for text in texts)
        study = f"{sources} source(s) of noise on {frames or 4 * photos} frames of {photos} photo(s)"
        print(f"{study}: a claim in {false} of {runs} reports", flush=True)
    suggested = [suggested_photos(simulated_findings(random, 12, 1, signal=1.5)) for _ in range(60)]
    sizes = [size for size in suggested if size]
    shown = sum("carry orientation" in simulated_findings(random, size, 1, signal=1.5) for size in sizes)
    print(f"A true lead that 12 photos could not tell: shown in {shown} of {len(sizes)} studies of the suggested size")
