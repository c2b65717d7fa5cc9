"""What does the model say?"""

import re
from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from orientprobe.config.study import Study
from orientprobe.report.contents import Contents
from orientprobe.report.parts import Finding, MainTable, Section, StageReport, Wanted, each_model_on_a_set
from orientprobe.report.published import beside_published
from orientprobe.report.rows import SPLIT_TITLES, Tables, strongest_split, where
from orientprobe.report.style import COLOURS, GUIDE, add_legend, angle_ticks, panels
from orientprobe.report.wording import MOST_NAMED, error_cell
from orientprobe.stages.probe.figures import shown_predictions


def _plot(frames: pd.DataFrame, predictions: pd.DataFrame) -> Figure:
    """Of one model."""
    figure, (panel,) = panels(1, height=1.6, left=0.45)
    probe = predictions[predictions.tap == predictions.tap.min()]
    label = f"probe, {SPLIT_TITLES[probe.split.iloc[0]].lower()}"
    panel.axline((0, 0), slope=1, **GUIDE)
    panel.plot(probe.angle % 360, probe.angle % 360 + probe.error, ".", color=COLOURS[0], label=label)
    panel.plot(frames.angle % 360, frames.likeliest, "+", color=COLOURS[2], markersize=4, label="likeliest answer")
    panel.plot(
        frames.angle % 360, frames.clockwise, "s", color=COLOURS[1], markerfacecolor="none", label="stated answer"
    )
    title = f"{frames.clockwise.count()} of {len(frames)} answers name an angle"
    panel.set(title=title, xlabel="true angle (°)", ylabel="answer (°)")
    angle_ticks(panel.xaxis)
    angle_ticks(panel.yaxis)
    return add_legend(figure)


def _answer_tables(tables: Tables, config: Study) -> dict[str, pd.DataFrame]:
    keys, answers = ["model", "set", "scale"], tables["answers"]
    paired = [name for name in answers if re.search("likelihood|probe|paired", name)]
    summary = answers.drop(columns=[*paired, *(name for name in answers if name.startswith("accuracy"))])
    counts = tables["answer_counts"].groupby(keys).head(5)
    texts = tables["answer_frames"][[*keys, "angle", "clockwise", "text"]]
    return {
        "The prompt": where(tables["prompts"], stage="ask").drop(columns="stage"),
        "Scores": beside_published(summary, "answers", keys, config),
        "Likelihoods, and the probe on the same frames": answers[[*keys, *paired]],
        "The commonest answers": beside_published(counts, "counts", [*keys, "answer"], config),
        "Each answer, with the true angle and the one that was read from it": texts,
    }


def sections(tables: Tables, config: Study) -> Iterator[Section]:
    yield Section(
        21,
        "answers",
        "Answers",
        "What does the model say?",
        "mae and within_N count answers that name an angle, signed and wrapped; the paper_ columns take the "
        "number as said. likelihood_mae is the error of the likeliest candidate, which exists for every frame, "
        "and the calibrated one first takes out each candidate's mean. Compare probe_mae with paired_mae alone, which "
        "is on the same frames. Unclear answers give conflicting angles.",
        "answers answer_counts answer_frames prompts",
        _answer_tables(tables, config),
        "Open questions: add an image-text model, without 'ask: none'.",
    )


def figures(contents: Contents) -> Iterator[Wanted]:
    if len(contents.tables["answers"]):
        predictions = strongest_split(shown_predictions(contents))
        for subject in each_model_on_a_set(contents):
            if len(frames := subject.rows("answer_frames")):
                yield subject.figure("answers", "", "", _plot, frames, subject.among(predictions))


def findings(tables: Tables, tests: int) -> Iterator[Finding]:
    for model, rows in list(tables["answers"].groupby("model"))[:MOST_NAMED]:
        named, asked = rows.n_angle.sum(), rows.n.sum()
        stated = (
            f"{named} of {asked} answers, off by {(rows.mae * rows.n_angle).sum() / named:.0f}° on average"
            if named
            else f"none of {asked} answers"
        )
        if unclear := rows.n_unclear.sum():
            stated += f" (and gives conflicting ones in {unclear}, which are left out as unclear)"
        likeliest = (rows.likelihood_mae * rows.n).sum() / asked
        text = (
            f"When asked, {model} names an angle in {stated}, and its likeliest candidate is off by {likeliest:.0f}°."
        )
        yield Finding(30, "answers", text).about(rows)


def main_tables(tables: Tables) -> Iterator[MainTable]:
    rows = []
    for row in tables["answers"].to_dict("records"):
        counts = {"asked": str(row["n"]), "with an angle": str(row["n_angle"]), "unclear": str(row["n_unclear"])}
        errors = {
            "error (°)": error_cell(row["paired_mae"]),
            "probe, same frames (°)": error_cell(row["probe_mae"]) if row["n_paired"] else "",
        }
        rows.append({key: row[key] for key in ("model", "set", "scale")} | counts | errors)
    yield MainTable(30, "answers", rows)


REPORT = StageReport(sections, figures, findings=findings, main_tables=main_tables)
