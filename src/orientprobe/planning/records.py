"""What each output was made from. This alone decides what reruns.

Snakemake's own triggers would rerun GPU jobs for a touched file or an edited rule, and would miss
a changed setting once `.snakemake` is lost.
"""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from orientprobe.errors import StudyError
from orientprobe.files import damaged, read_json, write_json
from orientprobe.planning.job import MODEL_RULES, Job, frozen_jobs


def _record_path(job: Job) -> Path:
    return Path("results/records") / f"{job.output.relative_to('results')}.json"


def is_done(job: Job) -> bool:
    if not (_record_path(job).exists() and all(Path(output).exists() for output in job.outputs)):
        return False
    record = read_json(_record_path(job))
    if record["fingerprint"] != job.fingerprint:
        return False
    for output, size in record["sizes"].items():
        if (found := Path(output).stat().st_size) != size:
            if job.rule in MODEL_RULES:  # too costly to redo unasked, and a backup may exist
                raise damaged(output, f"it has {found:,} bytes, not {size:,}")
            return False
    return True


def missing_weights(download: Job) -> dict[str, int]:
    folder = Path(download.arguments["folder"])
    return {name: size for name, size in download.arguments["files"].items() if not (folder / name).exists()}


def pending(jobs: Mapping[str, Job]) -> dict[str, Job]:
    waiting = {name: job for name, job in jobs.items() if not is_done(job)}
    # Weights can vanish from the hub cache. They are fetched again only if a job needs them.
    needed = {path for job in waiting.values() for path in job.inputs}
    return waiting | {
        name: job for name, job in jobs.items() if job.rule == "download" and name in needed and missing_weights(job)
    }


def run_job(work: Callable[[Job], None]) -> None:
    """The entry point of every script. Its argument names a job of the current run."""
    jobs = frozen_jobs()
    job = jobs[sys.argv[1]]
    try:
        if is_done(job):  # by a job that outlived an earlier run
            return
        for path in job.inputs:
            if path in jobs and not is_done(jobs[path]):
                raise StudyError(f"{path} was made under other settings. Run snakemake again, without targets.")
        # Outputs appear whole, so one that exists after this was made from these settings.
        job.output.unlink(missing_ok=True)
        write_json(_record_path(job), {"fingerprint": job.fingerprint, "sizes": {}})
        work(job)
        sizes = {output: Path(output).stat().st_size for output in job.outputs if Path(output).is_file()}
        write_json(_record_path(job), {"fingerprint": job.fingerprint, "sizes": sizes})
    except StudyError as error:
        _leave(1, f"Cannot make {job.output}: {error}\n")
    except OSError as error:
        if error.errno is None:
            raise
        cause = os.strerror(error.errno)
        _leave(1, f"Cannot make {job.output}: {cause}. Mend that, and run again to go on from here.\n")
    _leave(0)


def _leave(status: int, message: str = "") -> None:
    """Without Python's own clean-up: unloading torch takes a second, and HDF5 crashes on a file that it cannot
    write.
    """
    print(message, end="", flush=True)
    os._exit(status)
