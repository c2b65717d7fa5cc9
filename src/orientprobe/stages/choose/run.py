"""Puts closed questions to a model. A frame's image is read once, for all questions and orders."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orientprobe.answers.choices import Choice
from orientprobe.models.adapters import load_adapter
from orientprobe.models.language import Prompt, Reading, describe_decoding, read_start
from orientprobe.models.runner import Runner
from orientprobe.models.stored_tokens import StoredTokens
from orientprobe.stages.choose.harm import changes_of
from orientprobe.stages.choose.result import Chosen, ChosenFrame, Replies, Reply
from orientprobe.stages.choose.spec import Choose
from orientprobe.storage.journal import Journal


class Questions:
    def __init__(self, runner: Runner, questions: Sequence[Choice], prompts: Mapping[str, Prompt]) -> None:
        self.runner, self.questions, self.prompts = runner, questions, prompts
        self.first = next(iter(prompts.values()))
        self.shared = len(os.path.commonprefix([prompt.ids[:-1] for prompt in prompts.values()]))

    def replies(self, start: Any, frames: int, only: Sequence[str] | None = None) -> list[Replies]:
        """For each frame, from a reading of the first `shared` tokens."""
        found: list[Replies] = [{} for _ in range(frames)]
        for question in (each for each in self.questions if only is None or each.name in only):
            for order in question.orders:
                reading = Reading(self.runner, self.prompts[order.prompt], frames, start)
                answers = reading.answers(question.max_new_tokens)
                forms = [question.read(said.text, order, reading.prompt.space).form for said in answers]
                likelihoods = reading.log_likelihoods(forms).tolist()
                for replies, said, form, scores in zip(found, answers, forms, likelihoods, strict=True):
                    reply = Reply(text=said.text, cut_off=said.cut_off, lead=form.lead, log_likelihoods=scores)
                    replies.setdefault(question.name, []).append(reply)
        return found


def without_image(runner: Runner, questions: Sequence[Choice]) -> Replies:
    prompts = {order.prompt: Prompt.of(runner, order.prompt, []) for each in questions for order in each.orders}
    asked = Questions(runner, questions, prompts)
    return asked.replies(read_start(runner.model, asked.first.inputs(1, max(asked.shared, 1))), 1)[0]


def run(spec: Choose, results: Path, output: Path) -> None:
    assert spec.recipe.size
    runner = Runner.load(spec.setup)
    if spec.repair:
        load_adapter(runner, results / spec.repair)
    with spec.tokens.open(results) as embeddings:
        choose(StoredTokens(runner, embeddings, spec.recipe.size), spec, output)


def choose(tokens: StoredTokens, spec: Choose, path: Path) -> None:
    runner = tokens.runner
    prompts = {order.prompt: tokens.prompt(order.prompt) for each in spec.questions for order in each.orders}
    asked = Questions(runner, spec.questions, prompts)
    unrelated = {each: tokens.prompt(each) for each in spec.harm}
    longest = max(question.max_new_tokens for question in spec.questions)
    made_by = runner.provenance() | {"decoding": describe_decoding(longest, 0, 0)}
    journal = Journal(path, [spec.store_key, made_by], ChosenFrame)

    def ask(rows: list[int]) -> list[ChosenFrame]:
        replies = asked.replies(tokens.read_start(rows, asked.first, asked.shared), len(rows))
        frames = [ChosenFrame(row=row, replies=each) for row, each in zip(rows, replies, strict=True)]
        if spec.shuffled_for:
            start = tokens.read_start(rows, asked.first, asked.shared, spec.seed)
            for frame, each in zip(frames, asked.replies(start, len(rows), spec.shuffled_for), strict=True):
                frame.shuffled_tokens = each
        return frames

    for frames in tokens.batches(spec.rows[journal.stored :], spec.batch_size, asked.first, ask):
        journal.append(frames)
    frames = journal.records()
    upright = [frame for frame in frames if tokens.labels.angle[frame.row] % 360 == 0]
    for words, prompt in unrelated.items():
        changes = changes_of(tokens, prompt, [frame.row for frame in upright], spec.batch_size)
        for frame, change in zip(upright, changes, strict=True):
            frame.changes[words] = change
    Chosen(
        questions={question.name: question for question in spec.questions},
        frames=frames,
        no_image={} if spec.repair else without_image(runner, spec.questions),
        made_by=made_by,
        settings=spec.store_key,
    ).save(path)
