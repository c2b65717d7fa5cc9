"""Scores and paired tests for readers of the same frames."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from orientprobe.jobs.case import Row
from orientprobe.probing.bootstrap import Estimate, corrected_tests
from orientprobe.probing.proportions import CONTRASTS, auc_values, over_photos, picks, proportion_interval, with_seeds
from orientprobe.stages.choose.readers import NONE_SAID, Reader
from orientprobe.stages.choose.result import Classified

SCORES = ("accuracy", *CONTRASTS)
Pair = tuple[Reader, Reader]


class Comparison:
    """Readers on one set of frames: `all`, or a part that a later stage names."""

    def __init__(self, place: Mapping[str, str], frames: str, readers: Sequence[Reader], labels: Classified) -> None:
        self.where = {**place, "frames": frames}
        rows = min((reader.rows for reader in readers), key=len)
        self.readers = [reader.on(rows) for reader in readers]
        self.angle, self.group = labels.angle[rows], labels.group[rows]
        self.all_folds = frames == "all"

    def estimate(self, values: np.ndarray, reader: Reader) -> Estimate:
        """`values` is [seeds, frames]."""
        found = over_photos(values.mean(axis=0), self.group, reader.is_probe and self.all_folds)
        return with_seeds(found, _means(values))

    def share(self, name: str, values: np.ndarray, reader: Reader) -> dict[str, float]:
        found = self.estimate(values, reader)
        return dict(zip((name, f"{name}_low", f"{name}_high"), (found.mean, *proportion_interval(found)), strict=True))

    def scores(self, reader: Reader) -> dict[str, Any]:
        row = {**self.where, **reader.label, "n": len(reader.rows)}
        for name, values in reader.marks.items():
            row |= self.share(name, values, reader)
        return row

    def rows(self, families: Mapping[str, list[Pair]]) -> Iterator[Row]:
        """The pairs of a family are corrected for together."""
        for reader in (each for each in self.readers if not each.yes_or_no):
            chance = np.bincount(reader.right).max() / len(reader.right)
            yield "choices", self.scores(reader) | {"seeds": len(reader.seeds) or None, "chance": chance}
            if reader.is_main:
                yield from self._by_angle(reader)
        asked = {each.question.name: each.question for each in self.readers if each.question and each.yes_or_no}
        for name, reader in product(asked, self.readers):
            if reader.is_main and reader.label["question"] in ("", name):
                yield from self._yes_or_no(reader, name, np.array(asked[name].right) == 0)
        for between, pairs in families.items():
            for score in ("auc",) if between == "yes_no" else SCORES:
                yield from self._tests(between, score, pairs)

    def _by_angle(self, reader: Reader) -> Iterator[Row]:
        picked = picks(reader.scores).mean(axis=(0, 2))
        for option, angle in ((option, reader.angles[option]) for option in np.unique(reader.right)):
            where, inside = {**self.where, **reader.label, "angle": angle}, reader.right == option
            row = {**where, "n": inside.sum(), "option": reader.question and reader.question.options[option]}
            for name in {"accuracy", "said"} & reader.marks.keys():
                row |= self.share(name, np.where(inside, reader.marks[name], np.nan), reader)
            yield "choice_angles", row
            for other, chosen in enumerate(reader.angles):
                said = None if reader.said is None else np.mean(reader.said[:, inside] == other)
                yield (
                    "confusion",
                    {**where, "chosen": chosen, "share": picked[inside, other].mean(), "said_share": said},
                )

    def _auc(self, reader: Reader, yes_at: np.ndarray, no_at: np.ndarray) -> np.ndarray:
        """[seeds, frames], from a mask of angles for each side."""
        scores, angle = reader.scores[:, :, 0], np.searchsorted(reader.angles, self.angle)
        if reader.is_probe:
            evidence = scores[..., yes_at].mean(axis=-1) - scores[..., no_at].mean(axis=-1)
        else:
            evidence = -np.diff(np.log(scores.clip(1e-300)))[..., 0]
        values, counts = np.full(evidence.shape, np.nan), (yes_at | no_at)[angle]
        if yes_at[angle].any() and no_at[angle].any():
            values[:, counts] = [auc_values(each[counts], yes_at[angle][counts]) for each in evidence]
        return values

    def _yes_or_no(self, reader: Reader, question: str, yes_at: np.ndarray) -> Iterator[Row]:
        angles = np.array(reader.angles)
        others = {f"{angle:g}": angles == angle for angle in angles[~yes_at] if (~yes_at).sum() > 1}
        for against, no_at in ({"all": ~yes_at} | others).items():
            values = self._auc(reader, yes_at, no_at)
            counts = ~np.isnan(values[0])
            row = {**self.where, **reader.label, "question": question, "against": against, "n": counts.sum()}
            if reader.said is not None and counts.any():
                yes, is_yes = picks(reader.scores)[:, counts, 0, 0], reader.right[counts] == 0
                row |= {"balanced_accuracy": (yes[:, is_yes].mean() + 1 - yes[:, ~is_yes].mean()) / 2}
                row |= {"yes_rate": yes.mean(), "said_yes_rate": np.mean(reader.said[:, counts] == 0)}
                row |= {"said_none": np.mean(reader.said[:, counts] == NONE_SAID)}
            yield "yes_no", row | self.share("auc", values, reader)

    def pairs(self, name: str, *others: str) -> list[Pair]:
        """Of the main readers of these names, where both had the same question or one is a probe."""
        main = [reader for reader in self.readers if reader.is_main and not reader.yes_or_no]
        return [
            (first, second)
            for first, second in product(main, main)
            if first.name == name and second.name in others
            if first.is_probe or second.is_probe or first.question == second.question
        ]

    def _values(self, reader: Reader, score: str) -> np.ndarray:
        if score != "auc":
            return reader.marks[score]
        assert reader.question
        yes_at = np.array(reader.question.right) == 0
        return self._auc(reader, yes_at, ~yes_at)

    def _tests(self, between: str, score: str, pairs: list[Pair]) -> Iterator[Row]:
        found = []
        for first, second in pairs:
            ours, theirs = self._values(first, score), self._values(second, score)
            cross_fitted = self.all_folds and (first.is_probe or second.is_probe)
            difference = over_photos(ours.mean(axis=0) - theirs.mean(axis=0), self.group, cross_fitted)
            found.append(with_seeds(difference, _means(ours), _means(theirs)))
        for (first, second), tested in zip(pairs, corrected_tests(found, more_is_better=True), strict=True):
            if tested["units"]:
                names = first.label | {f"other_{key}": value for key, value in second.label.items()}
                yield "choice_pairs", {**self.where, **names, "between": between, "score": score, **tested}


def _means(values: np.ndarray) -> list[float]:
    return [float(each[~np.isnan(each)].mean()) for each in values if not np.isnan(each).all()]
