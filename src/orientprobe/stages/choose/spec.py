"""Which questions a model is asked, and about which frames."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from orientprobe.answers.choices import Choice
from orientprobe.config.limits import ASK_BATCH, MAX_OPTIONS
from orientprobe.core.angles import on_circle
from orientprobe.core.errors import StudyError, under_key
from orientprobe.jobs.costs import Work
from orientprobe.jobs.place import NOWHERE, Place
from orientprobe.jobs.plan import Plan, Stage
from orientprobe.jobs.specs import OnTokens
from orientprobe.probing.splits import numbered
from orientprobe.stages.choose.classify import Classify
from orientprobe.stages.choose.questions import choice_for, question_names

ANSWER_STEPS = 6  # that a closed question usually takes


class Choose(OnTokens):
    rule = "choose"
    questions: list[Choice]
    rows: list[int]
    repair: str = ""  # the path of the adapter to test
    shuffled_for: list[str] = []  # the questions that are also asked with the image tokens shuffled
    harm: list[str] = []  # prompts
    seed: int = 0

    @property
    def path(self) -> str:
        return f"work/choices/{self.place.stem}.{self.key}.json"

    @property
    def needs(self) -> list[str]:
        return [*super().needs, *filter(None, [self.repair])]

    def anonymous(self, store_keys: Mapping[str, str]) -> Self:
        return self.but(place=NOWHERE, repair=self.repair and store_keys[self.repair])


class Questioning:
    """One model's closed questions on one set. Stages that follow up on its answers plan with this too."""

    def __init__(self, plan: Plan, place: Place) -> None:
        self.plan, self.place, self.config = plan, place, plan.config
        self.model, self.source = plan.config.models[place.model], plan.sources[place]
        labels = self.source.recipe.labels()
        self.angle = on_circle(labels.angle)
        numbering = numbered(labels.photo, self.source.recipe.groups())
        self.photo, self.group = numbering.photo, numbering.group
        self.angles: list[float] = np.unique(self.angle).tolist()
        if len(self.angles) > MAX_OPTIONS:
            raise StudyError(
                f"choose: {place.set} has {len(self.angles):,} angles, past the limit of {MAX_OPTIONS} options. "
                "Give the set a short list, such as 'angles: [0, 90, 180, 270]'."
            )
        self.rows = plan.unseen_rows(place, np.arange(len(self.angle)))
        self.questions = {name: self._choice(name) for name in question_names(self.config, self.model, self.angles)}

    def _choice(self, name: str) -> Choice:
        choice = choice_for(self.config, name, self.model, self.config.sets[self.place.set], self.angles)
        self.plan.refuse_image_marks(self.place, choice.orders[0].prompt)
        return choice

    def named(self, key: str, names: list[str] | None) -> list[Choice]:
        """By default, the model's first question."""
        if unknown := [name for name in names or [] if name not in self.questions]:
            raise StudyError(f"{key}: this model is not asked '{unknown[0]}'. Add it to the model's 'questions'.")
        return [self.questions[name] for name in names or list(self.questions)[:1]]

    def fields(self, prompts: float, steps: float = 0, trains: bool = False) -> dict[str, Any]:
        batches = steps / ASK_BATCH[self.plan.machine.device]
        work = Work(0, prompts=math.ceil(prompts), steps=math.ceil(batches), trains=trains)
        return self.plan.answer_fields(self.place, work, prompt="") | {"tokens": self.source.stored}

    def choose(self, questions: list[Choice], rows: np.ndarray, **more: Any) -> Choose:
        readings = len(rows) * sum(len(question.orders) for question in questions)
        fields = self.fields(len(rows) + readings / 3, readings * ANSWER_STEPS)
        return Choose(questions=questions, rows=rows.tolist(), **fields, **more)


def for_each_questioning(plan: Plan, add_jobs: Callable[[Questioning], None]) -> None:
    for place in plan.model_places:
        if place.set in plan.config.models[place.model].choose:
            with under_key(f"models.{place.model}"):
                add_jobs(Questioning(plan, place))


def plan_choices(plan: Plan) -> None:
    def add_jobs(asked: Questioning) -> None:
        for question in asked.questions.values():
            plan.add(asked.choose([question], asked.rows), asked.place)

    for_each_questioning(plan, add_jobs)
    Classify.add_to(plan)


STAGE = Stage(order=40, jobs=[Choose, Classify], plan=plan_choices)
