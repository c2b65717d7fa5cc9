"""Which questions each frame is asked in training, and their right answers."""

from functools import lru_cache

import numpy as np

from orientprobe.answers.choices import Choice
from orientprobe.answers.forms import Form
from orientprobe.models.image_tokens import ImageTokens
from orientprobe.models.packing import Exchange, after_image
from orientprobe.stages.repair.spec import Repair

QUESTIONS_A_FRAME = 2


class Lessons:
    def __init__(self, tokens: ImageTokens, spec: Repair) -> None:
        self.tokens, self.spec, self.questions = tokens, spec, [*spec.questions, *spec.wordings]
        frames, random = spec.recipe.labels(), np.random.default_rng(spec.seed)
        self.photo = np.unique(frames.photo, return_inverse=True)[1]
        labels = {"": frames.angle} | {name: np.array(each) for name, each in spec.labels.items()}
        self.own = spec.own
        if spec.shuffled_labels:
            labels = {name: self._shuffled(each, random) for name, each in labels.items()}
            self.own = {row: (each, int(random.integers(len(each.options)))) for row, (each, _) in spec.own.items()}
        self.labels = labels  # each frame's, by target
        self.right = [question.right_options(labels[question.target]) for question in self.questions]
        self._exchanges = lru_cache(4096)(self._tokenised)

    def _shuffled(self, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Within each photo, so that every step stays balanced, unless some photo has one label alone."""
        distinct = np.unique(np.c_[self.photo, np.unique(labels, return_inverse=True)[1]], axis=0)
        within = self.photo if np.bincount(distinct[:, 0]).min() > 1 else np.zeros_like(self.photo)
        shuffled = labels.copy()
        shuffled[np.argsort(within, kind="stable")] = labels[np.lexsort((random.random(len(labels)), within))]
        return shuffled

    def of(self, row: int, epoch: int) -> list[Exchange]:
        """A photo's frames get the same questions, so that a step's gradient is about their label alone."""
        pool: list[tuple[Choice, int]] = [
            (each, right[row]) for each, right in zip(self.questions, self.right, strict=True)
        ]
        pool += [self.own[row]] if row in self.own else []
        random, found = np.random.default_rng([self.spec.seed, epoch, self.photo[row]]), []
        for question, right in (pool[place] for place in random.permutation(len(pool))[:QUESTIONS_A_FRAME]):
            order = question.orders[random.integers(len(question.orders))]
            found.append(self._exchanges(order.prompt, question.usual_form(order, "").spellings)[right])
        return found

    def _tokenised(self, words: str, spellings: tuple[str, ...]) -> list[Exchange]:
        """One for each option."""
        prompt = self.tokens.prompt(words)
        lead, answers = prompt.form_tokens(Form(prompt.space, spellings))
        return [Exchange(prompt.ids[after_image(self.tokens.runner, prompt) :], lead + each) for each in answers]
