"""The sections and main tables on the probes."""

from collections.abc import Iterator

import pandas as pd

from orientprobe.config.study import Study
from orientprobe.report.parts import MainTable, Section, StageReport
from orientprobe.report.published import beside_published
from orientprobe.report.rows import Tables, in_order_of_depth, main_rows, short_tap, swept_rows, where
from orientprobe.report.wording import NEITHER, error_cell
from orientprobe.stages.probe.figures import figures, overviews
from orientprobe.stages.probe.findings import CASE, cases_on, count_tests, findings
from orientprobe.stages.probe.measures import ANGLE, Measure, measures

MARKS = {"better": "▲", "worse": "▼", "indistinguishable": "≈", "untested": ""}
CONTROLS = ("pixels", "untrained", "nearest", "shuffled")
READING_MARKS = (
    "Beside each control, ▲ says that the trained model is better, ▼ worse, and ≈ indistinguishable. A probe that "
    "does no better than chance gets no ▲. Each mark is one test, so the findings, which allow for all, are stricter."
)


def _beside_controls(
    tables: Tables,
    splits: str,
    columns: list[str],
    main_only: bool = True,
    measure: Measure = ANGLE,
) -> pd.DataFrame:
    """`tables` are that target's."""
    cell = "{:.2f}".format if measure.is_turn else measure.cell
    keys = [*CASE, "pooling", "split"]
    probes = tables["probes"][tables["probes"].split.astype(str).str.match(splits)]
    probes = main_rows(probes) if main_only else probes
    trained = probes.query("source == 'trained'").set_index(keys)
    table = trained[[*columns, "chance"]]
    scores, verdicts = probes.set_index(keys), tables["comparisons"].set_index(keys)
    for control in CONTROLS if len(table) else ():
        marks = verdicts.verdict[verdicts.control == control].map(MARKS).reindex(table.index)
        marks = marks.mask((marks == MARKS["better"]) & ~measure.beats_guessing(trained), "")
        found = scores.score[scores.source == control].reindex(table.index)
        table[control] = [
            None if pd.isna(mark) else f"{cell(score)} {mark}" for score, mark in zip(found, marks, strict=True)
        ]
    table = table.reset_index()
    return table.drop(
        columns=[key for key in ("pooling", "split") if table[key].nunique() == 1 and splits != "arc|end"]
    )


def _other_targets(tables: Tables) -> pd.DataFrame:
    parts = []
    for measure in (each for each in measures(tables) if not each.is_turn):
        columns = ["score", "ci_low", "ci_high"]
        table = _beside_controls(measure.rows(tables), "photo", [*columns, "balanced_accuracy", "r2"], False, measure)
        table = table.assign(**{name: table[name].map(measure.cell) for name in (*columns, "chance")})
        table.insert(0, "target", measure.target)
        table.insert(table.columns.get_loc("score"), "measure", measure.on_axis)
        parts.append(in_order_of_depth(table))
    return pd.concat(parts) if parts else pd.DataFrame()


def _pairs(tables: Tables) -> pd.DataFrame:
    keys, guessing = [*CASE, "pooling", "split", "target"], set[tuple]()
    for measure in measures(tables):
        probes = where(measure.rows(tables)["probes"], source="trained")
        guessing |= set(probes.loc[~measure.beats_guessing(probes), keys].itertuples(index=False, name=None))
    pairs = tables["pairs"].sort_values("between", kind="stable").drop(columns=["units", "p"])
    sides = (pairs, pairs.assign(model=pairs.other_model, tap=pairs.other_tap))
    first, other = (pd.MultiIndex.from_frame(side[keys]).isin(list(guessing)) for side in sides)
    return pairs.assign(verdict=pairs.verdict.astype(object).mask(first & other, NEITHER))


def _arc_positions(arcs: pd.DataFrame) -> pd.DataFrame:
    spans = arcs.assign(arcs=[f"{start:g}–{stop:g}°" for start, stop in zip(arcs.start, arcs.stop, strict=True)])
    by_scale = spans.groupby(["set", "scale", "split"]).arcs.agg(", ".join).reset_index()
    return by_scale.drop(columns="scale").drop_duplicates()


def sections(tables: Tables, config: Study) -> Iterator[Section]:
    yield Section(
        21,
        "targets",
        "Targets",
        "Can a probe read the other labels of photos that it never saw?",
        "A category's score is its accuracy. That of an angle or a number is its mean error, in its own unit. Chance "
        f"is what the best single answer scores. {READING_MARKS} Fewer than 10 groups of photos get no verdict.",
        "probes comparisons predictions learning_curve photos",
        [_other_targets(tables)],
        "Other labels than the angle: name a manifest's columns under a set's 'targets'.",
    )
    pairs = _pairs(tables)
    tables, interval = ANGLE.rows(tables), ["mae", "ci_low", "ci_high"]
    read_outs = ["median", "r2_cos", "r2_sin", "mae_harmonic", "median_harmonic", "flip_rate"]
    photos = in_order_of_depth(_beside_controls(tables, "photo", [*interval, *read_outs], main_only=False))
    beside = ["ci_low", "ci_high", "chance", *CONTROLS]
    yield Section(
        20,
        "photos",
        "Photos",
        "Can a probe read the angle of photos that it never saw?",
        "The only split that can support a claim about orientation as such. Errors are in degrees: the mean (mae) "
        "with its 95% interval, and the median. The cosine says how far a picture is from upright, and the sine which "
        "way it turned; an R² of 0 means not at all. The harmonic columns also use a fit of twice the angle. The flip "
        f"rate is the share of errors beyond 135°. {READING_MARKS} Fewer than 10 groups of photos get no verdict.",
        "probes comparisons errors_by_angle learning_curve reading_map photos",
        {
            "Beside the controls": photos.drop(columns=read_outs, errors="ignore"),
            "What is read": photos.drop(columns=beside, errors="ignore").round(2),
        },
        "Held-out photos: give a set a list or a folder of photos.",
    )
    yield Section(
        22,
        "pairs",
        "Pairs",
        "Which model or tap keeps it best?",
        "Each row compares two probes on the same frames. The difference is in their errors, so a negative "
        "one favours the first. The interval is "
        "for that pair alone. The verdict goes by p_holm, which is corrected for the number of pairs of its kind.",
        "pairs",
        [pairs],
    )
    yield Section(
        23,
        "probes",
        "Probes",
        "Can it read frames between those that it trained on?",
        "Absolute errors in degrees on the paper's random split: the mean (mae) with its 95% interval, the "
        f"largest and the smallest. {READING_MARKS} mae_period is for a probe of the angle modulo a pattern's "
        "period. In the figures, points on the grey line are exact.",
        "probes predictions comparisons",
        [
            beside_published(
                _beside_controls(tables, "random", [*interval, "max", "min", "mae_period"]), "probes", CASE[:3], config
            )
        ],
    )
    yield Section(
        24,
        "arcs",
        "Arcs",
        "Can it read angles far from any that it trained on?",
        "Each arc is held out in turn, and 0° in the figures is the paper's split. Arcs at the ends of a partial "
        "circle (end) call for extrapolation, so they stand apart, and the figures leave them out. Arcs are few and "
        "share most of their training frames, so they get no interval and no verdict.",
        "probes comparisons arcs",
        {"Errors": _beside_controls(tables, "arc|end", interval), "Where the arcs lie": _arc_positions(tables["arcs"])},
    )
    swept = _beside_controls(tables, "random|photo", interval, main_only=False)
    yield Section(
        25,
        "depth",
        "Depth",
        "Where in the model is the angle lost?",
        "The error at each tap, from the pixels to the model's own answer. Solid lines read the image tokens, "
        "dotted lines the question's, and dashed lines the prompt's last position. The band is a 95% interval.",
        "probes",
        [swept_rows(swept)],
        "A sweep: add taps such as vision.*, projector, llm.* and answer.* to a model.",
    )
    yield Section(
        26,
        "errors",
        "Errors",
        "Are the errors normal?",
        "The table is for the paper's split, and the figures for held-out photos where there are any. ks_p is the "
        "paper's test, and is too large because the normal was fitted to the same errors. Go by "
        "lilliefors_p: below 0.05, the errors are not normal. Normal errors follow the black curve and the grey "
        "lines.",
        "normality",
        [
            beside_published(
                main_rows(tables["normality"]).query("source == 'trained'").drop(columns="source"),
                "normality",
                CASE[:3],
                config,
            )
        ],
    )
    yield Section(
        41,
        "scales",
        "Scale",
        "Does the patch's size matter?",
        "The error as the patch shrinks, beside the controls. The scale divides its diameter.",
        "probes",
        [],
        "Error against scale: give a blended set several scales.",
    )


def main_tables(tables: Tables) -> Iterator[MainTable]:
    for rank, split, name, title in (
        (20, "photo", "held_out_photos", "The probe's mean error on held-out photos, beside its controls"),
        (21, "random", "papers_split", "The probe's mean error on random angles, beside its controls"),
    ):
        rows = []
        for row in cases_on(ANGLE.rows(tables), split).sort_values(["set", "model"], kind="stable").to_dict("records"):
            low, high = error_cell(row["ci_low"]), error_cell(row["ci_high"])
            names = {key: row[key] for key in ("model", "set", "scale", "pooling")} | {"tap": short_tap(row["tap"])}
            error = error_cell(row["mae"]) + (f" ({low} to {high})" if low else "")
            controls = {f"{key} (°)": error_cell(row[key]) for key in ("untrained", "pixels", "chance")}
            rows.append(names | {"error (°)": error} | controls)
        yield MainTable(rank, name, rows, title)
    rows = [row for each in measures(tables) if not each.is_turn for row in _main_rows(tables, each)]
    yield MainTable(22, "targets", rows, "The probe on held-out photos, beside its controls")


def _main_rows(tables: Tables, measure: Measure) -> Iterator[dict[str, str]]:
    cases = cases_on(measure.rows(tables), "photo", measure).sort_values(["set", "model"], kind="stable")
    for row in cases.to_dict("records"):
        names = {key: row[key] for key in ("target", "model", "set", "scale", "pooling")} | {
            "tap": short_tap(row["tap"])
        }
        score, low, high = (measure.cell(row[key]) for key in ("score", "ci_low", "ci_high"))
        scores = {"measure": measure.on_axis, "probe": score + (f" ({low} to {high})" if low else "")}
        yield names | scores | {key: measure.cell(row[key]) for key in ("untrained", "pixels", "chance")}


REPORT = StageReport(sections, figures, count_tests, findings, main_tables, overviews)
