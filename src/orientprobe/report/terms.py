"""The words that a reader of the report may not know."""

import re
from typing import NamedTuple


class Term(NamedTuple):
    name: str
    pattern: str  # that shows it in use
    meaning: str


TERMS = [
    Term("held out", r"held.out|never saw", "Kept from a probe's training, with all of its frames, to test it on."),
    Term(
        "the paper",
        r"paper",
        "“Why MLLMs Struggle to Determine Object Orientations”, arXiv 2604.13321. Its split tests a probe on random "
        "angles of the very photos that it was trained on.",
    ),
    Term("tap", r"taps?", "A place in a model at which features are read."),
    Term("encoder", r"encoder", "The tap at the end of the vision encoder."),
    Term("projector", r"projector", "The layer that hands the encoder's tokens to the language model."),
    Term("vision.N", r"vision\.\d+", "The tap after the encoder's block N, counted from 0."),
    Term("llm.N", r"llm\.\d+", "The tap after language layer N, at the image's tokens."),
    Term("question.N", r"question\.\d+", "The tap after language layer N, at the prompt's words."),
    Term("answer.N", r"answer\.\d+", "The tap after language layer N, at the last position before the answer."),
    Term(
        "pooling",
        r"pooling|flat|grid\d+",
        "How a frame's tokens become features: flat keeps them all, mean averages them, and grid2 averages them "
        "within 2 × 2 parts of the frame.",
    ),
    Term("scale", r"scales?", "What a patch's diameter is divided by."),
    Term("pixels", r"pixels", "A control: the same probe on the frame's raw pixels."),
    Term("untrained", r"untrained|twin", "A control, also called the twin: the same model with random weights."),
    Term("no image", r"no.image", "A control: the model is asked without the picture."),
    Term("shuffled", r"shuffled", "A control: the same training, on labels in a random order."),
    Term("nearest", r"nearest", "A control: the label of the training frame with the most similar features."),
    Term("chance", r"chance|guessing", "What the best fixed answer scores."),
    Term("reader", r"reader", "Whatever makes a choice: the model's answer, a probe or a control."),
    Term("flip, direction", r"flip|direction", "The share right between 0° and 180°, and between 90° and 270°."),
    Term("pairs, all_right", r"all_right", "Frames that differ in their label alone, and the share with both right."),
    Term("repair", r"repairs?", "A small adapter that is trained to make the model answer better."),
    Term("mae", r"mae", "The mean absolute error."),
    Term("nats", r"nats", "The unit of the Kullback-Leibler divergence between two models' next tokens."),
]


def terms_in(text: str) -> list[Term]:
    return [term for term in TERMS if re.search(rf"\b(?:{term.pattern})\b", text)]
