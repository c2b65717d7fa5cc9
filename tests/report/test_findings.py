"""Each sentence of the report claims what its tables show, and no more."""

import numpy as np
import pandas as pd
import pytest

from orientprobe.config.study import Study
from orientprobe.report.page import opening
from orientprobe.report.page_tables import page_table
from orientprobe.stages.probe.report import sections as probe_sections
from orientprobe.study.report import all_findings
from orientprobe.study.tables import TABLE_COLUMNS

STUDY = Study.model_validate({"models": {"m": {"checkpoint": "x"}}, "sets": {"s": {"kind": "whole", "image": "x"}}})
BEATS_ALL = dict.fromkeys(("chance", "shuffled", "pixels", "untrained"), "better")
SAME, PLACE = "unsure", {"model": "m", "set": "s", "scale": "1"}
# A difference of errors, and how far its own 95% interval reaches.
DIFFERENCES = {"better": (-30, 5), "worse": (30, 5), "unsure": (-10, 20), "close": (0, 1), "barely": (-21, 20)}


def tables(**rows):
    rows.setdefault("sets", [{"set": "s", "photos": 120, "groups": 120, "frames": 480, "ambiguous_frames": 0}])
    return {name: pd.DataFrame(rows.get(name, []), columns=columns.split()) for name, columns in TABLE_COLUMNS.items()}


def interval(verdict, scale=1):
    mean, reach = DIFFERENCES.get(verdict, (0, np.nan))
    low, high = sorted([scale * (mean - reach), scale * (mean + reach)])
    return {"difference": scale * mean, "ci_low": low, "ci_high": high, "units": 120}


def probed(split, *verdicts, **more):
    """A model for each mapping from controls to verdicts. A control that is left out did not run."""
    probes, comparisons = [], []
    for number, by_control in enumerate(verdicts):
        case = PLACE | {"model": f"m{number}", "tap": "encoder", "pooling": "mean", "split": split}
        errors = {"trained": 20 + number, "pixels": 66, "untrained": 70}
        probes += [
            case | {"source": source, "mae": error, "chance": 90, "ci_low": 1, "r2_cos": 0, "r2_sin": 0} | more
            for source, error in errors.items()
            if source in (*by_control, "trained")
        ]
        comparisons += [case | {"control": control} | interval(verdict) for control, verdict in by_control.items()]
    return {"probes": probes, "comparisons": comparisons}


def said(section, **rows):
    return " ".join(each.text for each in all_findings(tables(**rows)) if each.section == section)


def without(verdicts, control):
    return {key: value for key, value in verdicts.items() if key != control}


@pytest.mark.parametrize(
    ("verdicts", "claims", "silent"),
    [
        ([BEATS_ALL], ["20° for m0", "carry orientation.", "gets the credit: raw pixels score 66°"], "not"),
        ([BEATS_ALL | {"pixels": SAME}], ["carry orientation.", "cannot tell whether the probe beats raw"], "credit"),
        ([BEATS_ALL | {"untrained": "worse"}], ["loses to the same model untrained (70°)"], "credit"),
        ([BEATS_ALL | {"untrained": "close"}], ["within 1.2° of the same model untrained"], "cannot tell"),
        ([without(BEATS_ALL, "untrained")], ["No untrained twin ran, so", "beats raw pixels"], "Training"),
        ([BEATS_ALL | {"shuffled": SAME}], ["cannot tell", "lead over shuffled labels is 10°"], "orientation"),
        ([BEATS_ALL | {"chance": SAME}], ["These 120 photos cannot", "10° (−15° to 35°). About 1,"], "no sign"),
        ([BEATS_ALL | {"chance": "barely"}], ["cannot tell"], "orientation"),
        ([BEATS_ALL | {"chance": "close"}], ["at most 1.2° better than guessing"], "cannot tell"),
        ([BEATS_ALL | {"chance": "worse"}], ["is worse than guessing"], "credit"),
        ([dict.fromkeys(BEATS_ALL, "untested")], ["A verdict needs at least 10"], "cannot tell"),
        (
            [BEATS_ALL, BEATS_ALL | {"chance": SAME}, without(BEATS_ALL, "untrained")],
            ["orientation for m0 and m2.", "credit for m0:", "No untrained twin ran for m2", "of upright for m1"],
            "loses",
        ),
        ([BEATS_ALL] * 5 + [BEATS_ALL | {"pixels": SAME}], ["over 6 models", "5 of the 6", "(66°) for m5"], "twin"),
    ],
)
def test_on_held_out_photos(verdicts, claims, silent):
    text = said("photos", **probed("photo", *verdicts))
    assert [claim for claim in claims if claim not in text] == []
    assert silent not in text


@pytest.mark.parametrize(
    ("verdicts", "claim", "silent"),
    [
        (
            [BEATS_ALL | {"pixels": "worse"}],
            "The probe loses to raw pixels (66°). The probe beats the same model",
            "orientation",
        ),
        ([without(BEATS_ALL, "untrained")], "The probe beats raw pixels", "untrained"),
        ([BEATS_ALL, without(BEATS_ALL, "untrained")], "untrained (70°) for m0.", "(66°) for"),
        ([BEATS_ALL] * 2 + [BEATS_ALL | {"pixels": SAME}], "for m0 and m1. These 480 frames cannot tell", "loses"),
        ([dict.fromkeys(BEATS_ALL, "untested")], "Too few frames", "beats"),
    ],
)
def test_on_the_papers_split(verdicts, claim, silent):
    text = said("probes", **probed("random", *verdicts))
    assert claim in text
    assert silent not in text
    assert "takes several photos" in text


def test_a_probe_that_loses_to_chance_beats_nothing():
    rows = probed("random", BEATS_ALL, BEATS_ALL, chance=15)
    text = said("probes", **rows)
    assert "no better than guessing" in text and "beats" not in text
    pair = PLACE | {"model": "m0", "other_model": "m1", "tap": "encoder", "other_tap": "encoder", "verdict": "better"}
    pair |= {"pooling": "mean", "split": "random", "target": "angle"}
    for chance, is_marked in ((15, False), (90, True)):
        given = tables(**probed("random", BEATS_ALL, BEATS_ALL, chance=chance), pairs=[pair])
        given["comparisons"]["verdict"] = "better"
        shown = {each.key: each.tables for each in probe_sections(given, STUDY)}
        assert ("▲" in shown["probes"][0].pixels[0]) == is_marked
        assert (shown["pairs"][0].verdict[0] == "better") == is_marked


def test_scales_stand_in_the_order_of_their_numbers():
    rows = page_table(pd.DataFrame({"set": [*"bbba"], "scale": ["1", "16", "4", "1"]})).rows
    assert [row.cells for row in rows] == [["b", "1"], ["b", "4"], ["b", "16"], ["a", "1"]]


def test_the_strongest_evidence_opens_the_report():
    weak, strong = probed("random", BEATS_ALL), probed("photo", BEATS_ALL)
    rows = {name: weak[name] + probed("arc60", BEATS_ALL)[name] + strong[name] for name in weak}
    found = list(all_findings(tables(**rows)))
    assert [each.section for each in found] == ["photos", "probes", "arcs"]
    assert opening([*found, *found]) == found
    assert "takes several photos" not in found[1].text


@pytest.mark.parametrize(("cos", "sin", "is_lost"), [(0.5, 0.0, True), (0.5, 0.3, False), (0.1, 0.0, False)])
def test_the_direction_is_called_lost_only_where_the_cosine_is_read(cos, sin, is_lost):
    assert ("hardly which way" in said("photos", **probed("photo", BEATS_ALL, r2_cos=cos, r2_sin=sin))) == is_lost


def choice(reader, accuracy, frames="all", **more):
    probe = {"tap": "encoder", "pooling": "mean"} if reader == "probe" else {"question": "q"}
    return PLACE | probe | {"frames": frames, "reader": reader, "accuracy": accuracy, "chance": 0.25} | more


def pair(reader, other, verdict, frames="all"):
    names = {"reader": reader, "question": "q", "other_reader": other, "other_question": "q"}
    return PLACE | names | {"frames": frames, "score": "accuracy"} | interval(verdict, -0.01)


@pytest.mark.parametrize(
    ("verdict", "claim"),
    [
        ("better", "is above the answer"),
        (SAME, "the difference is 0.10 (−0.10 to 0.30). About"),
        ("untested", "too few photos"),
        (None, "0.25."),
    ],
)
def test_on_choices(verdict, claim):
    rows = [choice("answer", 0.3), *[choice("probe", 0.8)] * bool(verdict)]
    text = said("choices", choices=rows, choice_pairs=[pair("probe", "answer", verdict)])
    assert claim in text
    assert ("probe" in text) == bool(verdict)


def test_on_repairs():
    rows = [choice("layout", 0.8, "repair_test"), choice("layout", 0.4, "repair_test", question="new")]
    pairs = [pair("layout", "answer", "better", "repair_test"), pair("layout", "probe", "worse", "repair_test")]
    text = said("repairs", choices=rows, choice_pairs=pairs, training=[PLACE | {"trained_on": "q"}])
    assert "0.80 on held-out photos. That is above the unrepaired answer. That is below the probe" in text
    assert "never trained on, it scores 0.40 (new)" in text
    assert "unrelated" not in text
    harm = [PLACE | {"reader": "layout", "prompt": "all", "divergence": 0.6, "other_photo_divergence": 0.9}]
    text = said("repairs", choices=rows, choice_pairs=pairs, training=[PLACE | {"trained_on": "q"}], harm=harm)
    assert "unrelated questions by 0.6 nats a token, where showing another photo moves them by 0.9" in text


@pytest.mark.parametrize(("low", "claim"), [(0.1, "Shuffling"), (-0.1, "cannot tell"), (np.nan, "too few photos")])
def test_on_traces(low, claim):
    row = PLACE | {"test": "shuffle", "contrast": "all", "evidence": 0.2, "effect": 0.0, "evidence_high": 0.4 - low}
    assert claim in said("trace", trace=[row | {"evidence_low": low}])


@pytest.mark.parametrize(("error", "claim"), [(10, "follows the"), (30, "is partly thrown"), (60, "it is thrown")])
def test_on_backgrounds(error, claim):
    sets = [{"set": name, "condition": name, "ambiguous_frames": 0} for name in ("fg", "bg")]
    text = said("background", sets=sets, transfer=[{"train": "fg", "test": "bg", "mae": 90, "mae_foreground": error}])
    assert claim in text
    assert "pixels" not in text
    pairs = [{"train": "fg", "test": name, "mae": 80, "mae_foreground": 80} for name in ("fg", "bg")]
    assert "thrown" not in said("background", sets=sets, transfer=pairs)


@pytest.mark.parametrize(
    ("verdict", "claim"),
    [("better", "gives the angle away:"), (SAME, "cannot tell"), ("close", "little away"), ("untested", "Too few")],
)
def test_on_resampling(verdict, claim):
    row = PLACE | {"source": "trained", "period": 90, "mae": 2, "chance": 22} | interval(verdict)
    assert claim in said("interpolation", interpolation=[row])


@pytest.mark.parametrize(
    ("swap", "probe", "claim"),
    [(2, 1, "uses those directions"), (2, -1, "less than random"), (2, 0.3, "cannot tell"), (0.4, 1, "inconclusive")],
)
def test_on_steering(swap, probe, claim):
    row = {"swap": swap, "swap_ci_high": swap + 0.5, "probe": probe, "random": 0, "beyond_random_ci_high": probe + 0.5}
    text = said("steering", steering=[PLACE | row | {"n_pairs": 48, "units": 48, "probe_share": 0.5}])
    assert claim in text
    assert ("50%" in text) == (claim != "inconclusive")


def test_on_answers():
    row = PLACE | {"n": 10, "n_angle": 4, "n_unclear": 2, "mae": 30.0, "likelihood_mae": 80.0}
    assert "in 4 of 10 answers, off by 30° on average (and gives conflicting ones in 2" in said(
        "answers", answers=[row]
    )
    assert "none of 10 answers, and" in said("answers", answers=[row | {"n_angle": 0, "n_unclear": 0, "mae": None}])
