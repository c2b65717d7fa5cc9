"""Which questions a model is asked, and about which frames."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from orientprobe.answers.choices import Choice
from orientprobe.config.limits import ASK_BATCH
from orientprobe.config.sets import Items
from orientprobe.config.study import CLOSED_ANSWER_TOKENS
from orientprobe.core.angles import on_circle
from orientprobe.core.errors import StudyError, under_key
from orientprobe.jobs.costs import Work
from orientprobe.jobs.place import NOWHERE, Place
from orientprobe.jobs.plan import Plan, Stage
from orientprobe.jobs.specs import OnTokens
from orientprobe.probing.splits import numbered
from orientprobe.stages.choose.classify import Classify
from orientprobe.stages.choose.own_questions import OWN, own_choice
from orientprobe.stages.choose.questions import SetQuestions

ANSWER_STEPS = 6  # that a closed question usually takes


class Choose(OnTokens):
    rule = "choose"
    questions: list[Choice]
    rows: list[int]
    own: list[Choice] = []  # one for each of the rows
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
        self.recipe, self.pictures = self.source.recipe, plan.config.sets[place.set]
        labels = self.recipe.labels()
        self.angle = on_circle(labels.angle)
        numbering = numbered(labels.photo, self.recipe.groups())
        self.photo, self.group = numbering.photo, numbering.group
        self.angles: list[float] = np.unique(self.angle).tolist()
        self.rows = plan.unseen_rows(place, np.arange(len(self.angle)))
        categories = (each for each in self.recipe.target_labels() if each.kind == "category")
        classes = {each.name: sorted(set(map(str, each.labels))) for each in categories}
        self.wordings = SetQuestions(self.config, self.model, self.pictures, self.angles, classes)
        self.own = self._own_questions()
        self.questions = self.wordings.asked(rows_have_their_own=bool(self.own))
        if not (self.questions or self.own):
            raise StudyError(
                f"choose: there is nothing to ask about {place.set}. Give its rows a 'question', options and an "
                "'answer', or name a category under its 'targets'."
            )
        if self.own and OWN in self.questions:
            raise StudyError(f"questions.{OWN}: the tables call the rows' questions so. Rename it.")
        for question in self.questions.values():
            plan.refuse_image_marks(place, question.orders[0].prompt)

    def _own_questions(self) -> dict[int, Choice]:
        """By row."""
        is_set = "max_new_tokens" in self.model.model_fields_set
        length, found = self.model.max_new_tokens if is_set else CLOSED_ANSWER_TOKENS, {}
        for row, item in enumerate(self.recipe.items if isinstance(self.pictures, Items) else ()):
            if item.question:
                found[row] = own_choice(item.question, getattr(self.pictures, "prompt", None), length)
                self.plan.refuse_image_marks(
                    self.place, found[row].orders[0].prompt, f"the question of item {item.name}"
                )
        return found

    def named(self, key: str, names: list[str] | None) -> list[Choice]:
        """Those that suit this set. By default, the model's first question."""
        known = {*self.questions, *(self.model.questions or self.config.questions)}
        if unknown := [name for name in names or [] if name not in known]:
            raise StudyError(f"{key}: this model is not asked '{unknown[0]}'. Add it to the model's 'questions'.")
        suited = [name for name in names or [] if name in self.questions]
        return [self.questions[name] for name in suited or list(self.questions)[:1]]

    def fields(self, prompts: float, steps: float = 0, **training: Any) -> dict[str, Any]:
        """`training` has further fields of the job's `Work`."""
        batches = steps / ASK_BATCH[self.plan.machine.device]
        stored = self.plan.stores_tokens(self.place)
        frames = 0 if stored else len(self.rows)
        work = Work(frames, math.ceil(prompts), math.ceil(batches), **training)
        return self.plan.answer_fields(self.place, work, prompt="") | {"tokens": self.source.stored if stored else None}

    def choose(self, questions: list[Choice], rows: np.ndarray, **more: Any) -> Choose:
        readings = len(rows) * sum(len(question.orders) for question in questions)
        fields = self.fields(len(rows) + readings / 3, readings * ANSWER_STEPS)
        return Choose(questions=questions, rows=rows.tolist(), **fields, **more)

    def choose_own(self, questions: Mapping[int, Choice], rows: np.ndarray, **more: Any) -> Choose:
        """Each of these rows that has a question is asked it, with its image and without."""
        own = {row: questions[row] for row in rows.tolist() if row in questions}
        readings = 2 * sum(len(question.orders) for question in own.values())
        fields = self.fields(len(own) + readings / 2, readings * ANSWER_STEPS)
        return Choose(questions=[], rows=list(own), own=list(own.values()), **fields, **more)


def for_each_questioning(plan: Plan, add_jobs: Callable[[Questioning], None]) -> None:
    for place in plan.model_places:
        if place.set in plan.config.models[place.model].choose:
            with under_key(f"models.{place.model}"):
                add_jobs(Questioning(plan, place))


def plan_choices(plan: Plan) -> None:
    def add_jobs(asked: Questioning) -> None:
        if asked.own:
            plan.add(asked.choose_own(asked.own, asked.rows), asked.place)
        for question in asked.questions.values():
            plan.add(asked.choose([question], asked.rows), asked.place)

    for_each_questioning(plan, add_jobs)
    Classify.add_to(plan)


STAGE = Stage(order=40, jobs=[Choose, Classify], plan=plan_choices)
