"""Takes away another study's report, so that it cannot pass for this one's if the run fails."""

from pathlib import Path

from orientprobe.core.running import run_job
from orientprobe.study.links import remove_outdated_links
from orientprobe.study.summary import Summary
from orientprobe.study.tables import TABLE_COLUMNS


def main(summary: Summary, results: Path) -> None:
    outdated = ["work/current/*", "report.html", "findings.txt", "figures/*/*.svg", "figures/*/*.pdf", "latex/*.tex"]
    for pattern in (*outdated, *(f"tables/{name}.tsv" for name in TABLE_COLUMNS)):
        for path in list(results.glob(pattern)):
            path.unlink()
    remove_outdated_links(summary, results)
    (results / summary.path).touch()


if __name__ == "__main__":
    run_job(main, [Summary])
