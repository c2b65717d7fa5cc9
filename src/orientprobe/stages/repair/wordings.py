"""The built-in questions that repairs train on. No test asks any of these, so a test's wording is always unseen."""

from orientprobe.answers.choices import Choice
from orientprobe.config.sets import ComposedSet
from orientprobe.config.study import Wording
from orientprobe.stages.choose.questions import SIDES, SetQuestions, in_words
from orientprobe.stimuli.labels import Label

_WAYS: dict[Label, str] = {0.0: "up", 90.0: "right", 180.0: "down", 270.0: "left"}
FOR_QUARTER_TURNS = [
    Wording(prompt="Which edge of {subject} is really up: {options}?", options=SIDES, letters=False),
    Wording(
        prompt="Where is the upper part of the scene in {subject}? Answer {options}.", options=SIDES, letters=False
    ),
    Wording(
        prompt="In {subject}, which way would a standing person's head be: {options}?", options=_WAYS, letters=False
    ),
]
FOR_ANY_TURN = [
    Wording(prompt=prompt, option="{angle}", letters=False)
    for prompt in (
        "How far has {subject} been turned {direction}? Answer {options}.",
        "Give the {direction} rotation of {subject} in degrees: {options}.",
        "What is the angle of {subject}, counted {direction} from upright? Answer in degrees.",
        "Was {subject} spun {direction} through {options} degrees?",
    )
]
YES_OR_NO = {
    "Is {subject} the right way up? Answer yes or no.": [0],
    "Is {subject} lying on its side? Answer yes or no.": [90, 270],
    "Does {subject} stand on its head? Answer yes or no.": [180],
}
FOR_ANY_CATEGORY = (
    "What is the {target} of {subject}? Answer {options}.",
    "Give the {target} of {subject}: {options}.",
    "As for {target}, is {subject} {options}?",
)
FOR_COMPOSED = {
    "mirrored": ("Has this picture been flipped sideways: {options}?", "Is this a mirror image? Say {options}."),
    "facing": ("Toward which side is {subject} heading: {options}?", "Where is the front of {subject}? Say {options}."),
    "side": ("Which half holds {subject}: {options}?", "Where does {subject} lie? Say {options}."),
    "relation": (
        "Seen from {other_subject}, is {subject} {options}?",
        "Beside {other_subject}, {subject} lies where: {options}?",
    ),
    "larger": ("Which copy is bigger: {options}?", "Where is the larger of the two? Say {options}."),
}
ANCHORS = (
    "Is this a photograph? Answer yes or no.",
    "Was this taken outdoors? Answer yes or no.",
    "Is there an animal here? Answer yes or no.",
    "Can you see any water? Answer yes or no.",
    "Is there any writing in this image? Answer yes or no.",
    "Is this image blurred? Answer yes or no.",
    "Does this image show food? Answer yes or no.",
    "Is this image in black and white? Answer yes or no.",
    "Is there a vehicle in this image?",
    "Are there any trees?",
    "Is anything in this image made of metal?",
    "Does this look like a city?",
    "Was this taken at night?",
    "Would this be safe to touch?",
    "Which season is it? Answer spring, summer, autumn or winter.",
    "Is this scene natural, urban, rural or indoor?",
    "Which material is commonest here: wood, metal, stone or cloth?",
    "What is the weather like? Answer sunny, cloudy, rainy or unknown.",
    "Which shape stands out in this image: circle, square, line or star?",
    "Is the light in this image warm, cold or neutral?",
    "Which of these do you see most of: green, blue, brown or grey?",
    "What kind of thing is shown? Answer animal, plant, tool or building.",
    "How does this image feel: calm, busy, sad or cheerful?",
    "Is the nearest object tiny, small, large or huge?",
    "How many animals are there? Answer 0, 1, 2 or 3.",
    "How many objects are in this image: 1, 5, 20 or 100?",
    "How warm is it here, in degrees? Answer 0, 10, 20 or 30.",
    "How many metres away is the nearest thing: 1, 10, 50 or 200?",
    "Give the brightness of this image in percent: 10, 40, 70 or 90.",
    "In which year was this taken? Answer with a number.",
    "How many legs can you count?",
    "Name one thing in this image.",
    "Where was this taken? Answer in one word.",
    "What is in the background? Answer briefly.",
    "Give this image a title.",
    "Which time of day is it? Answer in one word.",
    "What texture does the largest surface have? Answer in one word.",
    "What colour is the background?",
    "Which object is the darkest?",
    "What catches the eye first? Keep it short.",
    "What did the photographer want to show? Reply with a short phrase.",
    "What is in the foreground? Be brief.",
    "Which thing takes up most room? Just name it.",
    "What kind of place is this? A short answer will do.",
    "Sum this picture up in under five words.",
    "What are we looking at? Answer concisely.",
    "Which keyword would you file this image under?",
    "What is the most unusual detail? Give a brief reply.",
    "Who or what is in focus? Use a single phrase.",
    "Describe this image.",
    "What is happening here?",
    "Write a caption for this picture.",
    "Why might someone have taken this?",
    "What is the largest object used for?",
    "List three things that you see.",
    "Who would like this picture?",
    "Where is this?\nA. a kitchen\nB. a forest\nC. a street\nD. a beach\nAnswer with the letter.",
    "Which is in view?\nA. a machine\nB. a bird\nC. furniture\nD. a mammal\nAnswer with the letter.",
    "Which word fits best?\nA. old\nB. alive\nC. shiny\nD. soft\nAnswer with the letter.",
    "What would you hear?\nA. wind\nB. engines\nC. voices\nD. nothing\nAnswer with the letter.",
)


def other_wordings(on_set: SetQuestions, target: str) -> list[Choice]:
    """Of a question about this category or, with none, about the angle."""
    wordings = _for_category(on_set, target) if target else _for_turn(set(on_set.angles))
    found = [
        on_set.choice(f"wording {number}", wording, strict=False) for number, wording in enumerate(wordings, start=1)
    ]
    return [choice for choice in found if choice.orders[0].letters or not choice.overlap]


def _for_turn(angles: set[float]) -> list[Wording]:
    """Yes or no is clear only for quarter turns."""
    if not angles <= SIDES.keys():
        return FOR_ANY_TURN
    closed = [
        Wording(prompt=prompt, yes_at=[*at]) for prompt, at in YES_OR_NO.items() if angles & {*at} and angles - {*at}
    ]
    return [*FOR_QUARTER_TURNS, *FOR_ANY_TURN, *closed]


def _for_category(on_set: SetQuestions, target: str) -> list[Wording]:
    is_composed = isinstance(on_set.pictures, ComposedSet) and target == on_set.pictures.own_target
    prompts = (
        FOR_COMPOSED[target]
        if is_composed
        else [each.replace("{target}", in_words(target)) for each in FOR_ANY_CATEGORY]
    )
    return [Wording(prompt=prompt, target=target, letters=False) for prompt in prompts]
