"""The specs of the jobs that show frames to a whole model: open questions, steering and trials."""

import math
from typing import TYPE_CHECKING

import numpy as np

from orientprobe.config.limits import ASK_BATCH, MIN_ANGLES
from orientprobe.core.angles import covered_arc, on_circle
from orientprobe.costs import Work
from orientprobe.model_specs import Ask, CheckModel, ModelSpec, Question, Steer
from orientprobe.probing.splits import in_first_fold, numbered, random_test_rows
from orientprobe.specs import Place

if TYPE_CHECKING:
    from orientprobe.study.jobs import Jobs

CANDIDATE_STEP = 15
CHECK_WORK = 2 * ASK_BATCH["cuda"]  # frames, prompts and tokens: enough to size a check's request


def plan_ask(jobs: "Jobs", place: Place) -> Ask | None:
    model, facts = jobs.config.models[place.model], jobs.study.checkpoints[place.model].facts
    asks = model.ask != "none" and (model.ask or (facts and facts.can_answer))
    if not asks or (model.ask_sets is not None and place.set not in model.ask_sets):
        return None
    angle = jobs.recipe(place).labels().angle
    rows = np.arange(len(angle)) if model.ask == "all" else _test_rows(jobs, place)
    rows = jobs.unseen_rows(place, rows)
    question = Question(
        rows=rows.tolist(),
        candidates=model.candidates or _candidates(angle),
        max_new_tokens=model.max_new_tokens,
        temperature=model.temperature,
        seed=jobs.config.seed if model.temperature else 0,
    )
    batches = math.ceil(len(rows) / (model.batch_size or ASK_BATCH[jobs.machine.device]))
    work = Work(len(rows), prompts=len(rows), steps=batches * (model.max_new_tokens + len(question.candidates)))
    return Ask(question=question, **jobs.model_fields(place, work))


def _candidates(angle: np.ndarray) -> list[float]:
    """The set's own angles if they are few or close together, and otherwise steps over the arc that they cover."""
    if len(distinct := np.unique(on_circle(angle)).tolist()) < MIN_ANGLES:
        return distinct
    start, span = covered_arc(angle)
    steps = [float(step) for step in range(0, 360, CANDIDATE_STEP) if (step - start) % 360 < span]
    return steps if len(steps) > 2 else sorted(set(angle.tolist()))[: 360 // CANDIDATE_STEP]


def _test_rows(jobs: "Jobs", place: Place) -> np.ndarray:
    """Of the paper's split or, where angles are not held out, of the first fold of photos."""
    recipe, protocol = jobs.recipe(place), jobs.protocols[place.set]
    labels = recipe.labels()
    if protocol.by_angle:
        return random_test_rows(labels.angle, protocol)
    return np.flatnonzero(in_first_fold(numbered(labels.photo, recipe.groups()).group, protocol))


def plan_steering(jobs: "Jobs", place: Place) -> Steer | None:
    if not (directions := jobs.at.get(("directions", place))):
        return None
    steering = jobs.config.steering
    passes = steering.pairs * (3 + steering.random_steps)
    return Steer(
        directions=directions.path,
        tap=steering.tap,
        random_steps=steering.random_steps,
        seed=jobs.config.seed,
        **jobs.model_fields(place, Work(3 * steering.pairs, prompts=passes, steps=2 * passes)),
    )


def plan_check(jobs: "Jobs", name: str) -> CheckModel:
    """On the model's largest frames, and with its language model if any of its jobs needs that."""
    own = [spec for spec in jobs.specs.values() if isinstance(spec, ModelSpec) and spec.owner == name]
    hardest = max(
        (job for job in own if job.place.role == "trained"),
        key=lambda job: (job.setup.prompt is not None, math.prod(job.recipe.size or [0])),
    )
    language = CHECK_WORK if hardest.setup.prompt is not None else 0
    first_shard = jobs.shards[hardest.place.control("pixels")][0]
    fields = jobs.model_fields(hardest.place, Work(CHECK_WORK, prompts=language, steps=language), first_shard)
    fields["setup"] = fields["setup"].but(adapter=None)  # which the model's own forward pass lacks
    model = jobs.config.models[name]
    shapes = jobs.study.checkpoints[name].shapes(model, hardest.recipe.size)
    return CheckModel(taps=model.taps, tokens_per_frame=shapes.tokens_encoded if shapes else 0, **fields)
