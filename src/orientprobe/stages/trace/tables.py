"""What shuffling, patching and blocking do to the evidence for a frame's angle. docs/repair.md defines each column."""

from collections.abc import Iterator, Mapping

import numpy as np

from orientprobe.jobs.case import PLACE, CaseResults, Row, StageTables
from orientprobe.probing.bootstrap import LEVEL, Estimate, holm
from orientprobe.probing.proportions import CONTRASTS, over_photos, probabilities
from orientprobe.stages.choose.result import Classified
from orientprobe.stages.trace.result import Traced

_WITH_INTERVALS = ("evidence", "effect", "control", "difference", "share", "moved", "control_moved")
COLUMNS = {
    "trace": f"{PLACE} question contrast test tokens first_layer last_layer n "
    + " ".join(f"{name} {name}_low {name}_high" for name in _WITH_INTERVALS)
    + " p_holm verdict units"
}


def _columns(name: str, found: Estimate) -> dict[str, float]:
    return {name: found.mean, f"{name}_low": found.low, f"{name}_high": found.high}


def trace_verdict(effect: Estimate, beyond_control: Estimate, corrected_p: float) -> str:
    """A test that only does less harm than its control has not raised the evidence."""
    if beyond_control.verdict == "untested":
        return "untested"
    if corrected_p >= LEVEL:
        return "indistinguishable"
    if beyond_control.mean < 0:
        return "lowers" if effect.high < 0 else "milder"
    return "raises" if effect.low > 0 else "milder"


def trace_rows(place: Mapping[str, str], traced: Traced, labels: Classified) -> Iterator[Row]:
    rows, donors = np.array([(frame.row, frame.donor) for frame in traced.frames]).T
    likelihoods = np.array([frame.log_likelihoods for frame in traced.frames])
    frames = np.arange(len(rows))
    own, other = (traced.question.right_options(labels.angle[each]) for each in (rows, donors))
    margins = likelihoods[frames, :, own] - likelihoods[frames, :, other]
    shares = probabilities(likelihoods)
    moved = np.abs(shares - shares[:, :1]).sum(axis=2) / 2
    contrasts = {"all": np.ones(len(rows), bool)}
    for name in ("flip", "direction"):
        contrasts[name] = np.isin(labels.angle[rows], CONTRASTS[name]) & np.isin(labels.angle[donors], CONTRASTS[name])
    for contrast, inside in contrasts.items():
        if inside.any():
            where = {**place, "question": traced.question.name, "contrast": contrast}
            yield from _contrast_rows(where, traced, margins[inside], moved[inside], labels.group[rows][inside])


def _contrast_rows(
    where: Mapping[str, str], traced: Traced, margins: np.ndarray, moved: np.ndarray, groups: np.ndarray
) -> Iterator[Row]:
    """The arrays are [frames, conditions], and the first condition is the intact model."""
    intact, effects = margins[:, 0], margins - margins[:, :1]
    evidence = over_photos(intact, groups)
    controls = {
        index: traced.conditions.index(each.model_copy(update={"is_control": True}))
        for index, each in enumerate(traced.conditions)
        if index and not each.is_control
    }
    for test in dict.fromkeys(each.test for each in traced.conditions[1:]):
        family = [index for index in controls if traced.conditions[index].test == test]
        differences = [over_photos(effects[:, index] - effects[:, controls[index]], groups) for index in family]
        corrected = holm(np.array([each.p_value for each in differences]))
        # A whole swap turns the evidence round, and so takes away twice as much as losing it does.
        whole = -intact * (2 if test in ("whole", "patch") else 1)
        for index, difference, p in zip(family, differences, corrected, strict=True):
            row = {**where, **dict(traced.conditions[index]), "n": len(groups), **_columns("evidence", evidence)}
            effect, control = (over_photos(effects[:, each], groups) for each in (index, controls[index]))
            row |= _columns("effect", effect) | _columns("control", control)
            for name, values in (("moved", moved[:, index]), ("control_moved", moved[:, controls[index]])):
                row |= _columns(name, over_photos(values, groups))
            if evidence.low > 0:
                share = effects[:, index].mean() / whole.mean()
                row |= _columns(
                    "share", over_photos(share + (effects[:, index] - share * whole) / whole.mean(), groups)
                )
            verdict = trace_verdict(effect, difference, p)
            yield (
                "trace",
                row | _columns("difference", difference) | {"p_holm": p, "verdict": verdict, "units": evidence.units},
            )


def rows(case: CaseResults) -> Iterator[Row]:
    for path in case.paths("trace") if case.paths("classify") else ():
        traced = case.load(path, Traced)
        yield from trace_rows(case.place, traced, case.by_role("classify", Classified)["trained"])
        yield case.provenance("trace", traced.made_by)


TABLES = StageTables(COLUMNS, rows)
