"""How each repair's training went, and what it does to unrelated answers."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from orientprobe.analyses.base import PLACE, Row
from orientprobe.analyses.readers import Classified, repair_name
from orientprobe.probing.proportions import over_photos, proportion_interval, with_seeds
from orientprobe.storage.adapters import AdapterFacts
from orientprobe.storage.choices import Chosen

TABLES = {
    "training": f"{PLACE} reader seed weights trained_on epoch train_loss validation_loss kept",
    "harm": f"{PLACE} reader prompt n changed changed_low changed_high divergence divergence_low divergence_high "
    "other_photo_changed other_photo_divergence",
    "harm_answers": f"{PLACE} reader seed photo prompt before after divergence",
}


def repair_rows(
    place: Mapping[str, str], runs: Sequence[tuple[AdapterFacts, Chosen]], labels: Classified
) -> Iterator[Row]:
    """For the seeds of one repair."""
    where = {**place, "reader": repair_name(runs[0][0])}
    for facts, chosen in runs:
        run = {**where, "seed": facts.seed, "weights": facts.weights, "trained_on": " ".join(facts.questions)}
        for epoch in facts.epochs:
            yield "training", {**run, **dict(epoch), "kept": epoch.epoch == facts.best_epoch}
        for frame in chosen.frames:
            for prompt, change in frame.changes.items():
                photo = labels.photo_names[labels.photo[frame.row]]
                yield "harm_answers", {**run, "photo": photo, "prompt": prompt, **dict(change)}
    yield from _harm_rows(where, runs, labels)


def _harm_rows(
    where: Mapping[str, str], runs: Sequence[tuple[AdapterFacts, Chosen]], labels: Classified
) -> Iterator[Row]:
    upright = [[frame for frame in chosen.frames if frame.changes] for _, chosen in runs]
    if not upright[0]:
        return
    prompts = list(upright[0][0].changes)
    for name, some in ({"all": prompts} | {prompt: [prompt] for prompt in prompts}).items():
        changes = [[frame.changes[prompt] for frame in frames for prompt in some] for frames in upright]
        groups = np.repeat([labels.group[frame.row] for frame in upright[0]], len(some))
        changed = np.array([[each.before != each.after for each in run] for run in changes], float)
        divergence = np.array([[each.divergence for each in run] for run in changes])
        share, size = (
            with_seeds(over_photos(each.mean(axis=0), groups), each.mean(axis=1)) for each in (changed, divergence)
        )
        low, high = proportion_interval(share)
        row = {
            **where,
            "prompt": name,
            "n": len(groups),
            "changed": share.mean,
            "changed_low": low,
            "changed_high": high,
        }
        row |= {"divergence": size.mean, "divergence_low": np.clip(size.low, 0, None), "divergence_high": size.high}
        if others := [each for each in changes[0] if each.other_divergence is not None]:
            row["other_photo_changed"] = np.mean([each.before != each.other_photo for each in others])
            row["other_photo_divergence"] = np.array([each.other_divergence for each in others]).mean()
        yield "harm", row
