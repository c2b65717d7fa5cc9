"""How a job finds its spec. It reads that by its key, so a config edited during a run cannot reach it."""

import json
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from orientprobe.core.errors import StudyError
from orientprobe.core.files import atomic
from orientprobe.core.progress import waiting
from orientprobe.specs import Spec

SomeSpec = TypeVar("SomeSpec", bound=Spec)
# Or glibc gives each batch's memory back to the system, and an encoder on a CPU spends a tenth of its time on that.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}


def spec_path(results: Path, key: str) -> Path:
    return results / "work" / "specs" / key


def save_spec(results: Path, spec: Spec) -> Path:
    """Its rule on the first line, and its fields as JSON on the second. An unchanged file keeps its date."""
    path = spec_path(results, spec.key)
    content = f"{spec.rule}\n{spec.model_dump_json()}\n".encode()
    with suppress(FileNotFoundError):
        if path.read_bytes() == content:
            return path
    with atomic(path) as partial:
        partial.write_bytes(content)
    return path


def load_spec(results: Path, key: str, kinds: Mapping[str, type[SomeSpec]]) -> SomeSpec:
    rule, _, fields = spec_path(results, key).read_text(encoding="utf-8").partition("\n")
    return kinds[rule].model_validate_json(fields)


def saved_fields(results: Path, key: str) -> dict[str, Any]:
    """Of the spec that an earlier run saved, if it did."""
    try:
        return json.loads(spec_path(results, key).read_bytes().partition(b"\n")[2])
    except (FileNotFoundError, ValueError):
        return {}


def run_job(work: Callable[[Any, Path], None], *kinds: type[Spec], output: str = "") -> NoReturn:
    """The entry point of every script. Its arguments are the results' folder and its spec's key."""
    results = Path(sys.argv[1])
    spec = load_spec(results, sys.argv[2], {kind.rule: kind for kind in kinds})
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


def leave(status: int, message: str = "") -> NoReturn:
    """Without Python's clean-up: unloading torch takes a second, and HDF5 crashes on a file that it cannot write."""
    print(message, end="", flush=True)
    os._exit(status)
