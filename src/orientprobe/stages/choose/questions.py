"""The closed questions that a model is asked on a set: built-in ones, and the config's own."""

import re
from itertools import pairwise
from string import ascii_uppercase
from typing import Any

from orientprobe.answers.choices import Choice, Order
from orientprobe.answers.chosen import direction_in
from orientprobe.config.sets import PictureSet
from orientprobe.config.study import Model, Study, Wording
from orientprobe.core.angles import on_circle
from orientprobe.core.errors import StudyError, suggestion

SIDES = {0.0: "top", 90.0: "right", 180.0: "bottom", 270.0: "left"}
BUILT_IN = {
    "degrees": Wording(prompt="By how much is {subject} rotated {direction} from upright?"),
    "number": Wording(
        prompt="By how many degrees is {subject} rotated {direction}: {options}?", option="{angle}", letters=False
    ),
    "top": Wording(
        prompt="Which way does the top of {subject} point? Answer top, right, bottom or left.",
        options=SIDES,
        letters=False,
    ),
    "side": Wording(
        prompt="If {subject} had a sky, on which side would it be? Answer left, bottom, right or top.",
        options=SIDES,
        letters=False,
    ),
    "upside_down": Wording(prompt="Is {subject} upside down? Answer yes or no.", yes_at=[180]),
}


def question_names(config: Study, model: Model, angles: list[float]) -> list[str]:
    """Repairs train on the first, unless the config says otherwise, and are tested on all."""
    if model.questions or config.questions:
        return model.questions or list(config.questions)
    names = []
    if model.repairs:
        names += ["top", "side"] if set(angles) <= SIDES.keys() else ["number"]
    names.append("degrees")
    if {0, 180} <= set(angles):
        names.append("upside_down")
    return names


def choice_for(config: Study, name: str, model: Model, pictures: PictureSet, angles: list[float]) -> Choice:
    """`angles` are the set's distinct ones, from 0 to 360."""
    known = BUILT_IN | config.questions
    if name not in known:
        raise StudyError(f"there is no question '{name}'. {suggestion(name, known)}")
    wording = known[name]
    image = "the second image" if model.images == 2 else "this image"
    subject = image if pictures.kind == "whole" else f"the {pictures.subject} in {image}"

    def filled(text: str) -> str:
        return text.replace("{subject}", subject).replace("{direction}", wording.direction)

    prompt = filled(wording.prompt)
    shared: dict[str, Any] = {"name": name, "angles": angles, "max_new_tokens": wording.max_new_tokens}
    if wording.yes_at:
        right = [int(angle not in on_circle(wording.yes_at)) for angle in angles]
        if len(set(right)) < 2:
            raise StudyError(f"questions.{name}.yes_at: every frame has the same answer. List some of the angles.")
        return Choice(orders=[Order(prompt=prompt)], options=["yes", "no"], right=right, yes_or_no=True, **shared)
    options = list(map(filled, _options(name, wording, angles)))
    orders = _orders(prompt, options, wording.letters)
    direction = None if wording.options else wording.direction
    told = direction_in(f"{model.system_prompt} {orders[0].prompt}")
    if direction and set(angles) - {0, 180} and "clockwise" not in f"{model.system_prompt} {orders[0].prompt}".lower():
        raise StudyError(f"questions.{name}: the model is not told which way to count. Put {{direction}} in 'prompt'.")
    if direction and told not in (None, direction):
        raise StudyError(
            f"questions.{name}: the prompt counts {told}, and the options do not. Set 'direction: {told}'."
        )
    choice = Choice(orders=orders, options=options, right=list(range(len(angles))), direction=direction, **shared)
    _check_distinct(choice, wording.letters)
    return choice


def _options(name: str, wording: Wording, angles: list[float]) -> list[str]:
    if wording.options is None:
        stated = angles if wording.direction == "clockwise" else on_circle([-angle for angle in angles])
        return [wording.option.replace("{angle}", f"{angle:g}") for angle in stated]
    words = dict(zip(on_circle(list(wording.options)).tolist(), wording.options.values(), strict=True))
    if missing := [angle for angle in angles if angle not in words]:
        raise StudyError(f"questions.{name}.options: the set's {missing[0]:g}° has no option. Add one.")
    return [words[angle] for angle in angles]


def _orders(prompt: str, options: list[str], lettered: bool) -> list[Order]:
    """Every cyclic order, if the prompt lists the options."""
    if "{options}" not in prompt:
        if not lettered:
            return [Order(prompt=prompt)]
        prompt += "\n{options}\nAnswer with the letter."
    orders, count = [], len(options)
    for shift in range(count):
        shown = options[shift:] + options[:shift]
        lines = "\n".join(f"{letter}. {option}" for letter, option in zip(ascii_uppercase, shown, strict=False))
        listed = lines if lettered else f"{', '.join(shown[:-1])} or {shown[-1]}"
        letters = [ascii_uppercase[(number - shift) % count] for number in range(count)] if lettered else []
        orders.append(Order(prompt=prompt.replace("{options}", listed), letters=letters))
    return orders


def _check_distinct(choice: Choice, lettered: bool) -> None:
    words = sorted(re.findall(r"[\d.]*\d|\w+|\W", core.lower()) for core in choice.cores)
    for first, second in pairwise(words):
        if first == second or (not lettered and second[: len(first)] == first):
            raise StudyError(
                f"questions.{choice.name}: the option '{''.join(second)}' starts with all of another. Reword one."
            )
