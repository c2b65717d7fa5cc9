"""Whatever chooses an option for each frame: a model's answer, a repair of it, or a probe."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from orientprobe.answers.choices import Choice
from orientprobe.config.taps import main_pooling, main_taps
from orientprobe.probing.proportions import marks, picks, probabilities
from orientprobe.specs import Role
from orientprobe.storage.adapters import AdapterFacts
from orientprobe.storage.choices import Chosen, Reply
from orientprobe.storage.results import Array, Result

NONE_SAID = -1


class Classified(Result):
    angle: Array
    photo: Array  # for each frame, a place in `photo_names`
    group: Array  # for each frame, a number
    photo_names: Array
    scores: dict[str, dict[str, Array]]  # by tap and pooling, [frames, angles]. Empty if no photo can be held out


@dataclass(frozen=True)
class Reader:
    name: str
    rows: np.ndarray  # sorted
    scores: np.ndarray  # [seeds, frames, orders, options]: probabilities, or a probe's estimates of them
    right: np.ndarray  # [frames]
    angles: list[float]
    question: Choice | None = None
    said: np.ndarray | None = None  # [seeds, frames, orders]
    seeds: Sequence[int] = ()
    tap: str = ""
    pooling: str = ""
    is_main: bool = True  # not one of a sweep of taps or poolings

    @property
    def is_probe(self) -> bool:
        return self.question is None

    @property
    def yes_or_no(self) -> bool:
        return bool(self.question and self.question.yes_or_no)

    @property
    def label(self) -> dict[str, str]:
        question = self.question.name if self.question else ""
        return {"reader": self.name, "question": question, "tap": self.tap, "pooling": self.pooling}

    def on(self, rows: np.ndarray) -> "Reader":
        kept = np.isin(self.rows, rows)
        said = None if self.said is None else self.said[:, kept]
        return replace(self, rows=self.rows[kept], scores=self.scores[:, kept], right=self.right[kept], said=said)

    def of_seed(self, index: int) -> "Reader":
        assert self.said is not None
        return replace(self, scores=self.scores[[index]], said=self.said[[index]], seeds=[self.seeds[index]])

    @cached_property
    def marks(self) -> dict[str, np.ndarray]:
        """For each score, [seeds, frames]."""
        by_seed = [marks(scores, self.right, self.angles) for scores in self.scores]
        found = {name: np.stack([each[name] for each in by_seed]) for name in by_seed[0]}
        if self.said is not None:
            frames = np.arange(len(self.right))
            pooled = picks(np.log(self.scores.clip(1e-300)).mean(axis=2))
            found["said"] = (self.said == self.right[:, None]).mean(axis=2)
            found["said_none"] = (self.said == NONE_SAID).mean(axis=2)
            found["orders_pooled"] = pooled[:, frames, self.right]
            found["every_order"] = (self.scores.argmax(axis=3) == self.right[:, None]).all(axis=2).astype(float)
        return found


def option_said(question: Choice, order: int, reply: Reply) -> int:
    option = question.read(reply.text, question.orders[order]).option
    return NONE_SAID if option is None else option


def _of_replies(
    name: str, question: Choice, runs: Sequence[Sequence[list[Reply]]], rows: list[int], angle: np.ndarray
) -> Reader:
    """`runs` has the replies for each seed, frame and order."""
    likelihoods = [[[reply.log_likelihoods for reply in frame] for frame in run] for run in runs]
    said = [[[option_said(question, *each) for each in enumerate(frame)] for frame in run] for run in runs]
    right, scores = question.right_options(angle[rows]), probabilities(np.array(likelihoods))
    return Reader(name, np.array(rows), scores, right, question.angles, question, np.array(said))


def answer_readers(chosen: Chosen, angle: np.ndarray) -> Iterator[Reader]:
    rows = [frame.row for frame in chosen.frames]
    for name, question in chosen.questions.items():
        yield _of_replies("answer", question, [[frame.replies[name] for frame in chosen.frames]], rows, angle)
        yield _of_replies("no_image", question, [[chosen.no_image[name]] * len(rows)], rows, angle)


def repair_name(facts: AdapterFacts) -> str:
    return f"{facts.kind}_shuffled_labels" if facts.shuffled_labels else facts.kind


def repair_readers(runs: Sequence[tuple[AdapterFacts, Chosen]], angle: np.ndarray) -> Iterator[Reader]:
    """For the seeds of one repair."""
    (facts, first), seeds = runs[0], [facts.seed for facts, _ in runs]
    rows = [frame.row for frame in first.frames]
    for name, question in first.questions.items():
        replies = [[frame.replies[name] for frame in chosen.frames] for _, chosen in runs]
        yield replace(_of_replies(repair_name(facts), question, replies, rows, angle), seeds=seeds)
        if name in first.frames[0].shuffled_tokens:
            replies = [[frame.shuffled_tokens[name] for frame in chosen.frames] for _, chosen in runs]
            yield replace(_of_replies(f"{facts.kind}_shuffled_tokens", question, replies, rows, angle), seeds=seeds)


def probe_readers(found: Mapping[Role, Classified]) -> Iterator[Reader]:
    for role, classified in found.items():
        angles, right = np.unique(classified.angle, return_inverse=True)
        for tap, poolings in classified.scores.items():
            for pooling, scores in poolings.items():
                yield Reader(
                    name="probe" if role == "trained" else role,
                    rows=np.arange(len(right)),
                    scores=scores[None, :, None],
                    right=right,
                    angles=angles.tolist(),
                    tap=tap,
                    pooling=pooling,
                    is_main=(tap, pooling) == (main_taps(classified.scores)[0], main_pooling(poolings)),
                )
