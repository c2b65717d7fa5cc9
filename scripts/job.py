"""Runs any stage's job."""

from orientprobe.core.running import make_output, run_job
from orientprobe.stages import all_spec_kinds

if __name__ == "__main__":
    run_job(make_output, all_spec_kinds())
