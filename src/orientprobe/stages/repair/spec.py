"""Which adapters are trained, on which photos, and how they are tested."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from orientprobe.answers.choices import Choice
from orientprobe.config.study import RepairKind
from orientprobe.core.errors import StudyError
from orientprobe.core.keys import Unkeyed
from orientprobe.jobs.plan import Plan, Stage
from orientprobe.jobs.specs import OnTokens
from orientprobe.probing.splits import in_first_fold
from orientprobe.stages.choose.spec import Questioning, for_each_questioning
from orientprobe.stages.repair.contents import content_questions
from orientprobe.stages.repair.wordings import ANCHORS, other_wordings
from orientprobe.stimuli.labels import Label
from orientprobe.storage.adapters import AdapterShape

TEST = "repair_test"  # the name of the jobs that test a repair, and of their frames in the tables
CONTENT = "repair_content"  # and of those that ask what the photos show
USUAL_FRAMES, MOST_EPOCHS = 5000, 20  # by default, a repair sees this many frames, in at most so many epochs
READOUT_FRAMES = 1300  # or so many, if it only learns to say what its probe chooses
FEWEST_REPAIR_GROUPS = 3  # to train, validate and test on
ANCHORS_A_FRAME, ANCHOR_ANSWER_TOKENS = 2, 8
TRAINING_PASSES = 4.5  # what a frame with its questions costs in a step, in forward passes of one prompt


class Repair(OnTokens):
    rule = "repair"
    has_documented_name = True
    kind: RepairKind
    questions: list[Choice]
    train: list[int]
    validation: list[int]
    rank: int
    epochs: int
    learning_rate: float
    seed: int
    step_frames: int = 8
    shuffled_labels: bool = False
    llm_rank: int = 0  # these two for the LoRA of `combined`
    llm_learning_rate: float = 0
    classes: list[int] = []  # for each target of its probe
    wordings: list[Choice] = []  # more questions
    labels: dict[str, list[Label]] = {}  # each frame's, for the categories that those ask about
    own: dict[int, tuple[Choice, int]] = {}  # by row, its question and the right option
    anchors: list[str] = []
    anchor_weight: float = 0
    base_folder: Unkeyed[str] = ""

    @property
    def path(self) -> str:
        run = "shuffled" if self.shuffled_labels else self.seed
        return f"adapters/{self.place.stem}/{self.kind}-{run}.{self.key}.safetensors"


def one_for_each_target(questions: Iterable[Choice]) -> list[Choice]:
    return list({each.target: each for each in questions}.values())


def _split(asked: Questioning) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows to train, validate and test on."""
    has_question = np.isin(np.arange(len(asked.group)), list(asked.own)) | bool(asked.questions)
    tested = in_first_fold(asked.group, asked.source.protocol) & has_question
    taught = has_question & ~tested
    groups = np.random.default_rng(asked.source.protocol.seed).permutation(np.unique(asked.group[taught]))
    if len(groups) < FEWEST_REPAIR_GROUPS - 1 or not tested.any():
        raise StudyError(
            f"repairs: {asked.place.set} has too few photos or groups to train, validate and test on. Add photos."
        )
    validated = np.isin(asked.group, groups[: math.ceil(asked.config.repair.validation * len(groups))])
    return np.flatnonzero(taught & ~validated), np.flatnonzero(taught & validated), np.flatnonzero(tested)


def _lessons(asked: Questioning, rows: np.ndarray) -> dict[str, Any]:
    """The fields that say what a repair learns from these rows."""
    settings = asked.config.repair
    taught = asked.named("repair.questions", settings.questions)
    tested = {order.prompt for question in asked.questions.values() for order in question.orders}
    targets = dict.fromkeys(question.target for question in taught)
    wordings = (each for target in targets if settings.wordings for each in other_wordings(asked.wordings, target))
    anchors = [
        each for each in (ANCHORS if settings.anchors is True else settings.anchors or ()) if each not in settings.harm
    ]
    asked.plan.refuse_image_marks(asked.place, " ".join([*settings.harm, *anchors]))
    return {
        "questions": taught,
        "wordings": [each for each in wordings if tested.isdisjoint(order.prompt for order in each.orders)],
        "labels": {each.name: each.labels for each in asked.recipe.target_labels() if each.name in targets},
        "own": {row: (asked.own[row], asked.recipe.items[row].answer) for row in rows.tolist() if row in asked.own},
        "anchors": anchors,
        "anchor_weight": settings.anchor_weight if anchors else 0,
    }


def _add_repairs(asked: Questioning) -> None:
    settings, (train, validation, test), plan = asked.config.repair, _split(asked), asked.plan
    if (settings.harm or asked.pictures.shows) and 0 not in asked.angles:
        raise StudyError(f"repairs: harm is measured on upright frames, and {asked.place.set} has none. Add 0°.")
    lessons, contents = _lessons(asked, np.r_[train, validation]), _content_questions(asked, test)
    if contents:
        plan.add(asked.choose_own(contents, test), asked.place, CONTENT)
    states = (len(train) + len(validation)) * min(ANCHORS_A_FRAME, len(lessons["anchors"])) * ANCHOR_ANSWER_TOKENS
    epoch_passes = TRAINING_PASSES * len(train) + 2 * len(validation)
    for kind, seed, shuffled in _runs(asked):
        shape = AdapterShape.of(kind, settings)
        if kind == "combined":  # beside a probe, a map of each token doubles the harm, so it is for what none can read
            shape.classes = [each.label_count for each in one_for_each_target(lessons["questions"])]
            shape.rank = shape.rank if lessons["own"] else 0
        frames = USUAL_FRAMES if shape.rank else READOUT_FRAMES
        epochs = settings.epochs or min(math.ceil(frames / len(train)), MOST_EPOCHS)
        passes = epochs * epoch_passes + 3 * len(train) * bool(lessons["anchors"])
        fields = asked.fields(passes, trains=True, anchor_states=states, probe_frames=len(train) * bool(shape.classes))
        repair = Repair(
            train=train.tolist(),
            validation=validation.tolist(),
            epochs=epochs,
            step_frames=settings.step_frames,
            learning_rate=settings.llm_learning_rate if kind == "llm" else settings.learning_rate,
            llm_learning_rate=settings.llm_learning_rate if kind == "combined" else 0,
            seed=seed,
            shuffled_labels=shuffled,
            base_folder=str(plan.survey.checkpoints[asked.place.model].local or ""),
            **dict(shape) | lessons | fields,
        )
        _add_tests(asked, plan.add(repair, asked.place), test, contents)


def _runs(asked: Questioning) -> Iterator[tuple[RepairKind, int, bool]]:
    """Each one's kind and seed, and whether its labels are shuffled."""
    settings, seed = asked.config.repair, asked.config.seed
    for kind in asked.model.repairs:
        yield from ((kind, seed + number, False) for number in range(settings.seeds_of(kind)))
        if settings.shuffled_labels is True or kind in (settings.shuffled_labels or []):
            yield kind, seed, True


def _content_questions(asked: Questioning, test: np.ndarray) -> dict[int, Choice]:
    if not (column := asked.pictures.shows):
        return {}
    shown = [str(item.labels[column]) for item in asked.recipe.items]
    return content_questions(shown, test[asked.angle[test] == 0], asked.config.seed)


def _add_tests(asked: Questioning, repair: Repair, test: np.ndarray, contents: Mapping[int, Choice]) -> None:
    checks: dict[str, Any] = {} if repair.shuffled_labels else {"harm": asked.config.repair.harm, "seed": repair.seed}
    if asked.questions:
        checks |= {"shuffled_for": [each.name for each in repair.questions]} if checks else {}
        questions = list(asked.questions.values())
        asked.plan.add(asked.choose(questions, test, repair=repair.path, **checks), asked.place, TEST)
    if asked.own:
        checks = {} if asked.questions else checks
        asked.plan.add(asked.choose_own(asked.own, test, repair=repair.path, **checks), asked.place, TEST)
    if contents and not repair.shuffled_labels:
        asked.plan.add(asked.choose_own(contents, test, repair=repair.path), asked.place, CONTENT)


def plan_repairs(plan: Plan) -> None:
    def add_jobs(asked: Questioning) -> None:
        if asked.model.repairs:
            _add_repairs(asked)

    for_each_questioning(plan, add_jobs)


STAGE = Stage(order=41, jobs=[Repair], plan=plan_repairs)
