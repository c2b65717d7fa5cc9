"""A job's process. It reads its spec by its key, so a config edited during a run cannot reach it."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

from orientprobe.core.errors import StudyError
from orientprobe.core.files import make_link
from orientprobe.core.progress import waiting
from orientprobe.core.specs import SomeSpec, Spec, load_spec

# Or glibc gives each batch's memory back to the system, and an encoder on a CPU spends a tenth of its time on that.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}


def run_job(work: Callable[[SomeSpec, Path], None], kinds: Iterable[type[SomeSpec]], output: str = "") -> NoReturn:
    """The entry point of a script. Its arguments are the results' folder and its spec's key."""
    results = Path(sys.argv[1])
    spec = load_spec(results, sys.argv[2], kinds)
    making = results / (output or spec.path)
    try:
        with waiting(f"{output or spec.rule} {spec.title}".strip()):
            work(spec, results)
    except StudyError as error:
        leave(1, f"Cannot make {making}: {error}\n")
    except OSError as error:
        if error.errno is None:
            raise
        cause = os.strerror(error.errno) + (f" ({error.filename})" if error.filename else "")
        leave(1, f"Cannot make {making}: {cause}. Mend that, and run again to go on from here.\n")
    leave(0)


def make_output(spec: Spec, results: Path) -> None:
    stored = results / spec.store_path
    if not (spec.is_stored and stored.exists()):
        spec.run(results, stored)
    if spec.is_stored:
        make_link(results / spec.path, stored)


def leave(status: int, message: str = "") -> NoReturn:
    """Without Python's clean-up: unloading torch takes a second, and HDF5 crashes on a file that it cannot write."""
    print(message, end="", flush=True)
    os._exit(status)
