"""Draws the figures, and writes the page and the LaTeX tables."""

from orientprobe.core.running import run_job
from orientprobe.study.report import write_report
from orientprobe.study.summary import Summary

if __name__ == "__main__":
    run_job(write_report, [Summary], output="report.html")
