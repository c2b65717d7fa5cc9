"""The page's sections: each one's question, caption and table."""

from collections.abc import Iterator
from importlib.resources import files

import pandas as pd

from orientprobe.config.study import Study
from orientprobe.report.choice_sections import choice_sections
from orientprobe.report.contents import with_display_names
from orientprobe.report.rows import Tables, in_order_of_depth, main_rows, swept_rows
from orientprobe.report.section import Section

PLACE = ["model", "set", "scale", "tap"]
MARKS = {"better": "▲", "worse": "▼", "indistinguishable": "≈", "untested": ""}
CONTROLS = ("pixels", "untrained", "nearest", "shuffled")
READING_MARKS = "Beside each control, ▲ says that the trained model is better, ▼ worse, and ≈ indistinguishable."


def _published(table: pd.DataFrame, name: str, keys: list[str], config: Study) -> pd.DataFrame:
    """With the paper's figures as further columns, matched by the names in config/paper.yaml."""
    if not config.compare_with_paper or table.empty:
        return table
    with (files("orientprobe.report") / "published.tsv").open() as file:
        figures = pd.read_csv(file, sep="\t", dtype=str).query("table == @name")
    figures = with_display_names(figures.assign(train=figures.set, answer=figures.test), config).pivot(
        index=keys, columns="measure", values="value"
    )
    merged = table.merge(figures.add_prefix("published ").reset_index(), on=keys, how="left")
    columns = list(table)
    for measure in figures:  # each beside ours
        ours = next(index for index, name in enumerate(columns) if name.partition(",")[0] == measure)
        columns.insert(ours + 1, f"published {measure}")
    return merged[columns].sort_values(f"published {figures.columns[0]}", key=pd.isna, kind="stable")


def _beside_controls(tables: Tables, splits: str, columns: list[str], main_only: bool = True) -> pd.DataFrame:
    keys = [*PLACE, "pooling", "split"]
    probes = tables["probes"][tables["probes"].split.str.match(splits)]
    probes = main_rows(probes) if main_only else probes
    table = probes.query("source == 'trained'").set_index(keys)[[*columns, "chance"]]
    scores, verdicts = probes.set_index(keys), tables["comparisons"].set_index(keys)
    for control in CONTROLS if len(table) else ():
        marks = verdicts.verdict[verdicts.control == control].map(MARKS).reindex(table.index)
        errors = scores.mae[scores.source == control].reindex(table.index)
        table[control] = [
            None if pd.isna(mark) else f"{error:.2f} {mark}" for error, mark in zip(errors, marks, strict=True)
        ]
    table = table.reset_index()
    return table.drop(
        columns=[key for key in ("pooling", "split") if table[key].nunique() == 1 and splits != "arc|end"]
    )


def sections(tables: Tables, config: Study) -> Iterator[Section]:
    yield from choice_sections(tables)
    interval = ["mae", "ci_low", "ci_high"]
    read_outs = ["median", "r2_cos", "r2_sin", "mae_harmonic", "median_harmonic", "flip_rate"]
    photos = in_order_of_depth(_beside_controls(tables, "photo", [*interval, *read_outs], main_only=False))
    beside = ["ci_low", "ci_high", "chance", *CONTROLS]
    yield Section(
        "photos",
        "Photos",
        "Can a probe read the angle of photos that it never saw?",
        "The only split that can support a claim about orientation as such. Errors are in degrees: the mean (mae) "
        "with its 95% interval, and the median. The cosine says how far a picture is from upright, and the sine which "
        "way it turned; an R² of 0 means not at all. The harmonic columns also use a fit of twice the angle. The flip "
        f"rate is the share of errors beyond 135°. {READING_MARKS} Fewer than 10 groups of photos get no verdict.",
        "probes comparisons errors_by_angle learning_curve reading_map photos",
        [photos.drop(columns=read_outs, errors="ignore"), photos.drop(columns=beside, errors="ignore").round(2)],
        "Held-out photos: give a set a list or a folder of photos.",
    )
    yield Section(
        "answers",
        "Answers",
        "What does the model say?",
        "mae and within_N count answers that name an angle, signed and wrapped; the paper_ columns take the "
        "number as said. likelihood_mae is the error of the likeliest candidate, which exists for every frame, "
        "and the calibrated one first takes out each candidate's mean. Compare probe_mae with paired_mae alone, which "
        "is on the same frames. Unclear answers give conflicting angles. Then come the commonest answers, and the "
        "first few in full.",
        "answers answer_counts answer_frames",
        _answer_tables(tables, config),
        "Answers: add an image-text model.",
    )
    yield Section(
        "pairs",
        "Pairs",
        "Which model or tap keeps the angle best?",
        "Each row compares two probes on the same frames. A negative difference favours the first. The interval is "
        "for that pair alone. The verdict goes by p_holm, which is corrected for the number of pairs of its kind.",
        "pairs",
        [tables["pairs"].sort_values("between", kind="stable").drop(columns=["units", "p"])],
    )
    yield Section(
        "probes",
        "Probes",
        "Can it read frames between those that it trained on?",
        "Absolute errors in degrees on the paper's random split: the mean (mae) with its 95% interval, the "
        f"largest and the smallest. {READING_MARKS} mae_period is for a probe of the angle modulo a pattern's "
        "period. In the figures, points on the grey line are exact.",
        "probes predictions comparisons",
        [
            _published(
                _beside_controls(tables, "random", [*interval, "max", "min", "mae_period"]), "probes", PLACE[:3], config
            )
        ],
    )
    yield Section(
        "arcs",
        "Arcs",
        "Can it read angles far from any that it trained on?",
        "Each arc is held out in turn, and 0° in the figures is the paper's split. Arcs at the ends of a partial "
        "circle (end) call for extrapolation, so they stand apart, and the figures leave them out. Arcs are few and "
        "share most of their training frames, so they get no interval and no verdict.",
        "probes comparisons arcs",
        [_beside_controls(tables, "arc|end", interval), _arc_positions(tables["arcs"])],
    )
    swept = _beside_controls(tables, "random|photo", interval, main_only=False)
    yield Section(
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
        "errors",
        "Errors",
        "Are the errors normal?",
        "The table is for the paper's split, and the figures for held-out photos where there are any. ks_p is the "
        "paper's test, and is too large because the normal was fitted to the same errors. Go by "
        "lilliefors_p: below 0.05, the errors are not normal. Normal errors follow the black curve and the grey "
        "lines.",
        "normality",
        [
            _published(
                main_rows(tables["normality"]).query("source == 'trained'").drop(columns="source"),
                "normality",
                PLACE[:3],
                config,
            )
        ],
    )
    yield Section(
        "substitution",
        "Substitution",
        "Is the angle spread thin, or stored many times over?",
        "Features are copied from an anchor frame into a target. At 1 the probe reads the target's angle, and at "
        "0 the anchor's. The controls are medians over targets, stretched to the model's number of features. If "
        "many must be swapped and yet a probe refitted on a few does well, the code is redundant, not diffuse. "
        "The table gives medians over targets of the features needed, and their share of those that vary.",
        "substitution features_needed refit",
        [_published(_features_needed(tables), "needed", ["model"], config)],
    )
    yield Section(
        "background",
        "Background",
        "Does the probe follow the foreground or the background?",
        "A probe from one set, tested on another at angles that it did not train on. The paper scores against "
        "the label θ (mae), where even a perfect reader of the foreground gets 90° once the background turns. Go "
        "by mae_foreground; chance is 90° on a full circle. mae_period forgives turns that leave the pattern "
        "unchanged.",
        "transfer transfer_predictions",
        [_published(tables["transfer"].drop(columns="source"), "transfer", ["model", "train", "test"], config)],
        "The background study: name pairs of sets under 'transfer'.",
    )
    yield Section(
        "scales",
        "Scale",
        "Does the patch's size matter?",
        "The error as the patch shrinks, beside the controls. The scale divides its diameter.",
        "probes",
        [],
        "Error against scale: give a blended set several scales.",
    )
    yield Section(
        "steering",
        "Steering",
        "Does the language model use what the probe finds?",
        "Each dot is a pair of frames, and the bar is their mean. The probe's step is the smallest that makes it "
        "read the other frame's angle, and random steps are as long. Shares are of the whole swap's effect, and "
        "are given only if it has one.",
        "steering steering_pairs",
        [tables["steering"]],
        "Steering: list sets under a model's 'steer'.",
    )
    yield Section(
        "interpolation",
        "Resampling",
        "Does resampling give the angle away?",
        "Frames are turned by θ and back, so only the traces of resampling tell θ. 'better' means that the probe "
        "beats chance. θ and θ + 90° leave the same traces, so the rows with period 90 ask for θ modulo 90°.",
        "interpolation",
        [tables["interpolation"]],
        "The resampling check: set 'interpolation_check: true' on a set.",
    )
    yield Section(
        "stimuli",
        "Stimuli",
        "What did the models see?",
        "A sample of each set's frames, with the clockwise angle. Ambiguous frames are identical to a frame with "
        "another label.",
        "sets",
        [tables["sets"]],
    )


def _arc_positions(arcs: pd.DataFrame) -> pd.DataFrame:
    spans = arcs.assign(arcs=[f"{start:g}–{stop:g}°" for start, stop in zip(arcs.start, arcs.stop, strict=True)])
    by_set = spans.groupby(["set", "scale", "split"]).arcs.agg(", ".join).reset_index()
    return by_set.groupby(["split", "arcs"]).set.agg(lambda names: ", ".join(names.unique())).reset_index()


def _features_needed(tables: Tables) -> pd.DataFrame:
    keys, needed = [*PLACE, "source"], tables["features_needed"]
    if needed.empty:
        return needed
    medians = needed.pivot_table(index=keys, columns="order", values=["needed", "share"], aggfunc="median")
    medians["needed"] = medians["needed"].round().astype(int)
    medians.columns = [f"{measure}, {order}" for measure, order in medians.columns]
    refit = tables["refit"].query("order == 'random' and k == 300").set_index(keys).mae.rename("mae on 300 random")
    return needed.groupby(keys).varying.first().to_frame().join(medians).join(refit).reset_index()


def _answer_tables(tables: Tables, config: Study) -> list[pd.DataFrame]:
    keys, answers = PLACE[:3], tables["answers"]
    summary = answers.drop(columns=[name for name in answers if name.startswith("accuracy")])
    counts = tables["answer_counts"].groupby(keys).head(5)
    texts = tables["answer_frames"].groupby(keys).head(2)[[*keys, "angle", "clockwise", "text"]]
    return [
        _published(summary, "answers", keys, config),
        _published(counts, "counts", [*keys, "answer"], config),
        texts,
    ]
