"""Asks the whole model each frame's prompt, and stores what it says."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from orientprobe.answer_store import AnswerWriter
from orientprobe.config import ASK_BATCH
from orientprobe.models.batching import Feed, Prepared
from orientprobe.models.language import Reading, describe_decoding
from orientprobe.models.runner import Runner
from orientprobe.stimuli.frames import Frames


@dataclass(frozen=True)
class Question:
    rows: Sequence[int]
    candidates: Sequence[float]
    max_new_tokens: int
    temperature: float = 0
    seed: int = 0


def ask(
    runner: Runner, frames: Frames, question: Question, path: Path, settings: str, batch_size: int | None = None
) -> None:
    decoding = describe_decoding(question.max_new_tokens, question.temperature, question.seed)
    provenance, labels = runner.provenance() | {"decoding": decoding}, frames.labels
    writer = AnswerWriter(path, {"settings": settings, **provenance, **asdict(question)})

    def answer(batch: list[Prepared]) -> list[dict[str, Any]]:
        reading, rows = Reading(runner, [frame.images for frame in batch]), [frame.row for frame in batch]
        likelihoods = reading.log_likelihoods(question.candidates).tolist() if question.candidates else [[]] * len(rows)
        seeds = [question.seed * 2**20 + row for row in rows]
        said = reading.answers(question.max_new_tokens, question.temperature, seeds)
        return [
            {
                "angle": labels.angle[row],
                "prompt": runner.setup.prompt,
                **text,
                "photo": labels.photo[row],
                "row": row,
                "candidates": question.candidates,
                "log_likelihoods": scores,
                "made_by": provenance,
            }
            for row, text, scores in zip(rows, said, likelihoods, strict=True)
        ]

    feed = Feed(runner, frames, runner.keep_reference)
    for _, answers in feed.batches(question.rows[writer.stored :], batch_size or ASK_BATCH[runner.device.type], answer):
        writer.append(answers)
    writer.finish()
