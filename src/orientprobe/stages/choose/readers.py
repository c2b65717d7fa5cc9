"""Whatever chooses an option for each frame: a model's answer, a repair of it, or a probe."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from orientprobe.answers.choices import Choice
from orientprobe.config.taps import main_pooling, main_taps
from orientprobe.jobs.place import Role
from orientprobe.probing.proportions import marks, picks, probabilities
from orientprobe.stages.choose.result import Chosen, Classified, Reply

NONE_SAID = -1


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


def reader_of_replies(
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
        yield reader_of_replies("answer", question, [[frame.replies[name] for frame in chosen.frames]], rows, angle)
        yield reader_of_replies("no_image", question, [[chosen.no_image[name]] * len(rows)], rows, angle)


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
