"""The tables that set a model's choices, and its repairs', beside the probe's on the same frames."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np

from orientprobe.analyses.base import PLACE, Row
from orientprobe.analyses.readers import NONE_SAID, Classified, Reader, option_said
from orientprobe.probing.bootstrap import LEVEL, Estimate, holm
from orientprobe.probing.proportions import (
    CONTRASTS,
    auc_values,
    over_photos,
    picks,
    probabilities,
    proportion_interval,
    with_seeds,
)
from orientprobe.storage.choices import Chosen

SCORES = ("accuracy", *CONTRASTS)
_SCORES = " ".join(f"{name} {name}_low {name}_high" for name in (*SCORES, "said"))
_READER = f"{PLACE} frames reader question"
TABLES = {
    "choices": f"{_READER} tap pooling seeds n {_SCORES} said_none orders_pooled every_order chance",
    "repair_seeds": f"{PLACE} reader question seed n {_SCORES}",
    "choice_angles": f"{_READER} angle option n accuracy accuracy_low accuracy_high said said_low said_high",
    "confusion": f"{_READER} angle chosen share said_share",
    "yes_no": f"{_READER} against n auc auc_low auc_high balanced_accuracy yes_rate said_yes_rate said_none",
    "choice_pairs": f"{PLACE} frames between score reader question other_reader other_question difference ci_low "
    "ci_high p p_holm verdict units",
    "choice_frames": f"{PLACE} reader seed question order photo angle right_option likeliest_option "
    "probability_right said_option text",
}
Pair = tuple[Reader, Reader]


class Comparison:
    """Readers on one set of frames: `all`, or those that repairs are tested on."""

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

    def rows(self) -> Iterator[Row]:
        for reader in (each for each in self.readers if not each.yes_or_no):
            chance = np.bincount(reader.right).max() / len(reader.right)
            yield "choices", self.scores(reader) | {"seeds": len(reader.seeds) or None, "chance": chance}
            for index, seed in enumerate(reader.seeds):
                yield "repair_seeds", self.scores(reader.of_seed(index)) | {"seed": seed}
            if reader.is_main:
                yield from self._by_angle(reader)
        asked = {each.question.name: each.question for each in self.readers if each.question and each.yes_or_no}
        for name, reader in product(asked, self.readers):
            if reader.is_main and reader.label["question"] in ("", name):
                yield from self._yes_or_no(reader, name, np.array(asked[name].right) == 0)
        for between, pairs in self._families().items():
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

    def _families(self) -> dict[str, list[Pair]]:
        """The pairs that are corrected for together."""
        main = [reader for reader in self.readers if reader.is_main and not reader.yes_or_no]
        answers = [reader for reader in main if reader.name == "answer"]

        def pairs(name: str, *others: str) -> list[Pair]:
            return [
                (first, second)
                for first, second in product(main, main)
                if first.name == name and second.name in others
                if first.is_probe or second.is_probe or first.question == second.question
            ]

        if self.all_folds:
            yes_no = [reader for reader in self.readers if reader.name == "answer" and reader.yes_or_no]
            alike = [(a, b) for a, b in combinations(yes_no, 2) if np.array_equal(a.right, b.right)]
            controls = pairs("answer", "no_image") + pairs("probe", "answer", "pixels", "untrained")
            return {"questions": list(combinations(answers, 2)), "yes_no": alike, "controls": controls}
        families = {
            kind: pairs(kind, "answer", "probe", f"{kind}_shuffled_labels", f"{kind}_shuffled_tokens")
            for kind in ("llm", "projector", "layout")
        }
        return families | {"repairs": pairs("layout", "projector", "llm") + pairs("llm", "projector")}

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
        p_values = np.array([each.p_value for each in found])
        for (first, second), each, p, corrected in zip(pairs, found, p_values, holm(p_values), strict=True):
            if each.units:
                verdict = "indistinguishable" if corrected >= LEVEL else each._replace(mean=-each.mean).verdict
                names = first.label | {f"other_{key}": value for key, value in second.label.items()}
                interval = {"difference": each.mean, "ci_low": each.low, "ci_high": each.high, "units": each.units}
                tested = {"between": between, "score": score, "p": p, "p_holm": corrected, "verdict": verdict}
                yield "choice_pairs", {**self.where, **names, **interval, **tested}


def _means(values: np.ndarray) -> list[float]:
    return [float(each[~np.isnan(each)].mean()) for each in values if not np.isnan(each).all()]


def frame_rows(where: Mapping[str, Any], chosen: Chosen, labels: Classified) -> Iterator[Row]:
    """Every answer, as it was said."""
    rows = [frame.row for frame in chosen.frames]
    frames = {"photo": labels.photo_names[labels.photo[rows]], "angle": labels.angle[rows]}
    for name, question in chosen.questions.items():
        right = question.right_options(labels.angle[rows])
        options = np.array([*question.options, ""])
        for order in range(len(question.orders)):
            replies = [frame.replies[name][order] for frame in chosen.frames]
            shares = probabilities([reply.log_likelihoods for reply in replies])
            found = {
                "right_option": options[right],
                "likeliest_option": options[shares.argmax(axis=1)],
                "probability_right": shares[np.arange(len(rows)), right],
                "said_option": options[[option_said(question, order, reply) for reply in replies]],
                "text": np.array([reply.text.strip() for reply in replies]),
            }
            yield "choice_frames", {**where, "question": name, "order": order, **frames, **found}
