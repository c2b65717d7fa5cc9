"""Asks the whole model each frame's prompt, and stores what it says."""

from pathlib import Path

from orientprobe.answers.forms import angle_form
from orientprobe.config.limits import ASK_BATCH
from orientprobe.models.batching import Feed, Prepared
from orientprobe.models.language import Reading, describe_decoding
from orientprobe.models.runner import Runner
from orientprobe.stages.ask.spec import Ask, Question
from orientprobe.stimuli.frames import Frames
from orientprobe.storage.answers import AnswerWriter, StoredAnswer


def run(spec: Ask, results: Path, output: Path) -> None:
    ask(Runner.load(spec.setup), Frames(spec.recipe), spec.question, output, spec.store_key, spec.batch_size)


def ask(
    runner: Runner, frames: Frames, question: Question, path: Path, settings: str, batch_size: int | None = None
) -> None:
    decoding = describe_decoding(question.max_new_tokens, question.temperature, question.seed)
    provenance, labels = runner.provenance() | {"decoding": decoding}, frames.labels
    writer = AnswerWriter(path, [settings, provenance, question.key])

    def answer(batch: list[Prepared]) -> list[StoredAnswer]:
        reading = Reading.of(runner, [frame.images for frame in batch])
        rows = [frame.row for frame in batch]
        seeds = [question.seed * 2**20 + row for row in rows]
        answers = reading.answers(question.max_new_tokens, question.temperature, seeds)
        forms = [angle_form(said.text, question.candidates, reading.prompt.space) for said in answers]
        likelihoods = reading.log_likelihoods(forms).tolist() if question.candidates else [[]] * len(rows)
        return [
            StoredAnswer(
                angle=labels.angle[row],
                prompt=runner.setup.prompt or "",
                text=said.text.strip(),
                cut_off=said.cut_off,
                photo=labels.photo[row],
                row=row,
                candidates=question.candidates,
                log_likelihoods=scores,
                lead=form.lead,
                made_by=provenance,
                settings=settings,
            )
            for row, said, form, scores in zip(rows, answers, forms, likelihoods, strict=True)
        ]

    feed = Feed(runner, frames, runner.keep_reference)
    for _, answers in feed.batches(question.rows[writer.stored :], batch_size or ASK_BATCH[runner.device.type], answer):
        writer.append(answers)
    writer.finish()
