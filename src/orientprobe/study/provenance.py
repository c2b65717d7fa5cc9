"""Keeps Snakemake from redoing a finished file for reasons that its key has already ruled out.

Snakemake reruns a job whose rule or environment file was edited, and distrusts the output of a job that it did not
see end. But a file with a key appears whole or not at all, and a change that matters raises its spec's version.
So after an edit or a kill, this runs what Snakemake itself suggests for such cases: `--cleanup-metadata`.
"""

import atexit
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from orientprobe.core.files import read_json, write_json

FILES_A_CALL = 5000


def vouch_for(
    outputs: Sequence[Path], with_new_inputs: Sequence[Path], results: Path, workflow_digest: str, real: bool
) -> None:
    """`with_new_inputs` are deleted outputs, which Snakemake would make again unasked for that reason alone."""
    note = results / "work" / "last_run.json"
    last, doubted = read_json(note) if note.exists() else None, list(with_new_inputs)
    if not last or last["workflow"] != workflow_digest:
        doubted = list(outputs) if any(path.exists() for path in outputs) else []
    elif not last["ended"]:
        began = note.stat().st_mtime
        doubted += [path for path in outputs if not path.exists() or path.stat().st_mtime >= began]
    _clean_up_metadata(doubted)
    if real:
        write_json(note, {"workflow": workflow_digest, "ended": False})
        atexit.register(write_json, note.absolute(), {"workflow": workflow_digest, "ended": True})


def _clean_up_metadata(paths: Sequence[Path]) -> None:
    command = [sys.executable, "-m", "snakemake", "--snakefile", os.devnull, "--profile", "none"]
    command += ["--workflow-profile", "none", "--cleanup-metadata"]
    for start in range(0, len(paths), FILES_A_CALL):
        # It reports files without metadata as an error, after it has cleaned up the others.
        subprocess.run([*command, *paths[start : start + FILES_A_CALL]], capture_output=True)
