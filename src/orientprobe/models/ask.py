"""Asks the whole model each frame's prompt, and stores what it says."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from orientprobe.answer_store import AnswerWriter
from orientprobe.models.batching import run_batches
from orientprobe.models.language import Reading
from orientprobe.models.runner import Pixels, Runner
from orientprobe.store import Embeddings

BATCH_SIZE = 12


@dataclass(frozen=True)
class Question:
    rows: Sequence[int]
    candidates: Sequence[float]
    max_new_tokens: int
    temperature: float = 0
    seed: int = 0


def ask(
    runner: Runner, stimuli: Embeddings, question: Question, path: Path, settings: str, batch_size: int | None = None
) -> None:
    provenance, labels = runner.provenance(), stimuli.labels
    writer = AnswerWriter(path, {"settings": settings, **provenance, **asdict(question)})

    def answer(rows: list[int], frames: list[Pixels]) -> list[dict[str, Any]]:
        reading = Reading(runner, frames)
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

    @torch.inference_mode()
    def prime(_: list[Pixels]) -> None:
        for reference in runner.reference:
            runner.family.encode(runner.model, {key: value.to(runner.device) for key, value in reference.items()})

    for _, answers in run_batches(
        runner, stimuli, question.rows[writer.stored :], batch_size or BATCH_SIZE, answer, prime
    ):
        writer.append(answers)
    writer.finish()
