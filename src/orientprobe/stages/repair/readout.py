"""Fits the probe whose choice `combined` writes into the image tokens.

Gradient descent through the language model takes many epochs to find what ridge regression finds at once.
"""

import numpy as np
import torch

from orientprobe.core.progress import counted
from orientprobe.probing.columns import Columns
from orientprobe.probing.predictor import Predictor
from orientprobe.probing.solve import fit_columns
from orientprobe.probing.splits import given_fold
from orientprobe.probing.targets import Category
from orientprobe.stages.repair.lessons import Lessons
from orientprobe.stages.repair.spec import one_for_each_target

# Of the softmax over its scores. New photos have closer scores than those it was fitted on, and the language model
# would read such a blend differently under each wording. A probe that finds nothing still stays undecided.
SHARPNESS = 20


@torch.no_grad()
def fit_probe(lessons: Lessons) -> None:
    """On the training frames alone, with the labels that the repair learns."""
    tokens, spec, residual = lessons.tokens, lessons.spec, lessons.tokens.runner.residual
    assert residual
    photo = lessons.photo[spec.train]
    if not np.ptp(photo):  # its penalty is chosen on photos that are left out
        return
    rows = (row for run in tokens.runs(spec.train) for row in run)
    found = [residual.moments(tokens.of_picture(row)).cpu() for row in counted(rows, "frames", len(photo))]
    moments, everything = torch.cat(found).numpy(), np.arange(len(photo))
    targets = [
        Category(each.places_of(lessons.labels[each.target][spec.train]), np.arange(each.label_count))
        for each in one_for_each_target(spec.questions)
    ]
    fold = given_fold(np.zeros(len(photo)), everything, everything[:0], photo)
    probe = Predictor.of(fit_columns(moments, Columns(targets, shuffles=0), [fold], spec.seed)[0], moments)
    residual.probe.weight.copy_(torch.from_numpy(SHARPNESS * probe.weights.T))
    residual.probe.bias.copy_(torch.from_numpy(SHARPNESS * (probe.intercepts - probe.mean @ probe.weights)))
