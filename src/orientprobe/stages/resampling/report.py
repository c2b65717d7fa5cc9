"""Does resampling give the angle away?"""

from collections.abc import Iterator

import pandas as pd

from orientprobe.config.study import Study
from orientprobe.report.leads import MARGIN, Lead
from orientprobe.report.parts import Finding, Section, StageReport
from orientprobe.report.rows import Tables, set_size, where
from orientprobe.report.wording import degrees, signed_degrees


def sections(tables: Tables, config: Study) -> Iterator[Section]:
    yield Section(
        60,
        "interpolation",
        "Resampling",
        "Does resampling give the angle away?",
        "Frames are turned by θ and back, so only the traces of resampling tell θ. 'better' means that the probe "
        "beats chance. θ and θ + 90° leave the same traces, so the rows with period 90 ask for θ modulo 90°.",
        "interpolation",
        [tables["interpolation"]],
        "The resampling check: set 'interpolation_check: true' on a set.",
    )


def count_tests(tables: Tables) -> int:
    return where(tables["interpolation"], source="trained").ci_low.count()


def findings(tables: Tables, tests: int) -> Iterator[Finding]:
    if len(checks := where(tables["interpolation"], source="trained")):
        yield Finding(70, "interpolation", _sentence(checks, tables, tests)).about(checks)


def _sentence(checks: pd.DataFrame, tables: Tables, tests: int) -> str:
    if (checks := checks.dropna(subset="ci_low")).empty:
        return "Too few frames are held out to tell whether resampling gives the angle away."
    leads = [(Lead.in_error(row, tests), row) for row in checks.itertuples()]
    leaks = [
        f"θ{'' if period == 360 else f' modulo {period}°'} to {degrees(rows.mae)} (chance: {degrees(rows.chance)})"
        for period, rows in checks[[lead.is_ahead for lead, _ in leads]].groupby("period")
    ]
    if leaks:
        read = " and ".join(leaks)
        return f"Resampling gives the angle away: after turning by θ and back, the probe still reads {read}."
    lead, row = max(leads, key=lambda pair: (pair[0].mean + pair[0].reach) / pair[1].chance)
    text = f"After turning by θ and back, the probe's lead over guessing is {lead.with_interval(signed_degrees)}."
    if lead.mean + lead.reach < MARGIN * row.chance:
        return f"{text} So resampling gives little away, if anything."
    needed = lead.would_tell(set_size(tables, row.set, "frames"), MARGIN * row.chance)
    return f"{text} These frames cannot tell whether resampling gives the angle away. {needed} frames would."


REPORT = StageReport(sections, count_tests=count_tests, findings=findings)
