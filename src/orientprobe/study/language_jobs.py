"""The specs of one model's choices, traces and repairs on one set."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from orientprobe.answers.choices import Choice
from orientprobe.config.limits import ASK_BATCH, MAX_OPTIONS
from orientprobe.config.study import RepairKind
from orientprobe.core.angles import on_circle
from orientprobe.core.errors import StudyError
from orientprobe.costs import Work
from orientprobe.language_specs import Choose, OnTokens, Repair, Trace, TracePair
from orientprobe.probing.splits import in_first_fold, numbered
from orientprobe.specs import Place
from orientprobe.study.questions import choice_for, question_names

if TYPE_CHECKING:
    from orientprobe.study.jobs import Jobs

FEWEST_REPAIR_GROUPS = 3  # to train, validate and test on
ANSWER_STEPS = 6  # that a closed question usually takes
TRAINING_PASSES = 2.5  # what a step costs, in forward passes


class LanguageJobs:
    def __init__(self, jobs: "Jobs", place: Place) -> None:
        self.jobs, self.place, self.config = jobs, place, jobs.config
        self.model, self.source = jobs.config.models[place.model], jobs.sources[place]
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
        self.rows = jobs.unseen_rows(place, np.arange(len(self.angle)))
        self.questions = {name: self._choice(name) for name in question_names(self.config, self.model, self.angles)}

    def _choice(self, name: str) -> Choice:
        choice = choice_for(self.config, name, self.model, self.config.sets[self.place.set], self.angles)
        self.jobs.refuse_image_marks(self.place, choice.orders[0].prompt)
        return choice

    def _named(self, key: str, names: list[str] | None) -> list[Choice]:
        """By default, the model's first question."""
        if unknown := [name for name in names or [] if name not in self.questions]:
            raise StudyError(f"{key}: this model is not asked '{unknown[0]}'. Add it to the model's 'questions'.")
        return [self.questions[name] for name in names or list(self.questions)[:1]]

    def _fields(self, prompts: float, steps: float = 0, trains: bool = False) -> dict[str, Any]:
        batches = steps / ASK_BATCH[self.jobs.machine.device]
        work = Work(0, prompts=math.ceil(prompts), steps=math.ceil(batches), trains=trains)
        return self.jobs.model_fields(self.place, work, prompt="") | {"tokens": self.source.stored}

    def _choose(self, questions: list[Choice], rows: np.ndarray, **more: Any) -> Choose:
        readings = len(rows) * sum(len(question.orders) for question in questions)
        fields = self._fields(len(rows) + readings / 3, readings * ANSWER_STEPS)
        return Choose(questions=questions, rows=rows.tolist(), **fields, **more)

    def specs(self) -> Iterator[OnTokens]:
        for question in self.questions.values():
            yield self._choose([question], self.rows)
        if self.place.set in self.model.trace:
            yield from map(self._trace, self._named("tracing.questions", self.config.tracing.questions))
        for kind in self.model.repairs:
            yield from self._repairs(kind)

    def _trace(self, question: Choice) -> Trace:
        """Each frame's donor is its photo at the opposite angle, and the other way round, so that priors cancel."""
        settings, half = self.config.tracing, len(self.angles) // 2
        opposite = dict(zip(self.angles[:half], self.angles[half:], strict=False))
        opposite |= {second: first for first, second in opposite.items()}
        right = question.right_options(self.angle)
        row_of = {(self.photo[row], self.angle[row]): int(row) for row in self.rows}
        photos = np.random.default_rng(self.config.seed).permutation(np.unique(self.photo[self.rows]))
        chosen, pairs = photos[: settings.photos], []
        for photo, other in zip(chosen, np.roll(chosen, 1), strict=True):
            for angle, donor_angle in opposite.items():
                rows = [row_of.get((each, turn), -1) for each in (photo, other) for turn in (angle, donor_angle)]
                if -1 not in rows and right[rows[0]] != right[rows[1]]:
                    pairs.append(TracePair(row=rows[0], donor=rows[1], other_photo=rows[2]))
        if len(chosen) < 2 or not pairs:
            raise StudyError(
                f"trace: {self.place.set} needs two photos or more, each at opposite angles that '{question.name}' "
                "tells apart. Add photos, or trace another question."
            )
        fields = self._fields(len(pairs) * (4 + 5 * settings.windows))
        return Trace(question=question, pairs=pairs, windows=settings.windows, seed=self.config.seed, **fields)

    def _split(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows to train, validate and test on."""
        tested = in_first_fold(self.group, self.source.protocol)
        groups = np.random.default_rng(self.source.protocol.seed).permutation(np.unique(self.group[~tested]))
        if len(groups) < FEWEST_REPAIR_GROUPS - 1:
            raise StudyError(
                f"repairs: {self.place.set} has too few photos or groups to train, validate and test on. Add photos."
            )
        validated = np.isin(self.group, groups[: math.ceil(self.config.repair.validation * len(groups))])
        return np.flatnonzero(~tested & ~validated), np.flatnonzero(validated), np.flatnonzero(tested)

    def _repairs(self, kind: RepairKind) -> Iterator[OnTokens]:
        settings, (train, validation, test) = self.config.repair, self._split()
        taught = self._named("repair.questions", settings.questions)
        if settings.harm and 0 not in self.angles:
            raise StudyError(f"repairs: harm is measured on upright frames, and {self.place.set} has none. Add 0°.")
        self.jobs.refuse_image_marks(self.place, " ".join(settings.harm))
        runs = [(self.config.seed + number, False) for number in range(settings.seeds_of(kind))]
        if settings.shuffled_labels is True or kind in (settings.shuffled_labels or []):
            runs.append((self.config.seed, True))
        for seed, shuffled in runs:
            repair = Repair(
                kind=kind,
                questions=taught,
                train=train.tolist(),
                validation=validation.tolist(),
                rank=settings.llm_rank if kind == "llm" else settings.rank,
                epochs=settings.epochs,
                learning_rate=settings.llm_learning_rate if kind == "llm" else settings.learning_rate,
                seed=seed,
                shuffled_labels=shuffled,
                **self._fields(settings.epochs * (TRAINING_PASSES * len(train) + len(validation)), trains=True),
            )
            yield repair
            more = {"shuffled_for": [each.name for each in taught], "harm": settings.harm, "seed": seed}
            yield self._choose(list(self.questions.values()), test, repair=repair.path, **({} if shuffled else more))
