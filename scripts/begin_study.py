"""Takes away an outdated report, so that it cannot pass for this study's if the run fails."""

from pathlib import Path

from orientprobe.gather import TABLES
from orientprobe.job import run_job
from orientprobe.summary import Summary, begin


def main(summary: Summary, results: Path) -> None:
    begin(
        summary,
        results,
        [results / "report.html", results / "findings.txt", *(results / "tables" / f"{name}.tsv" for name in TABLES)],
    )


if __name__ == "__main__":
    run_job(main, Summary)
