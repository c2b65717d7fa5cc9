"""What `dtype: auto` means for each model. Its first results fix that, so that all its sets agree."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from orientprobe.config.study import Study
from orientprobe.core.errors import StudyError
from orientprobe.core.files import read_json, write_json
from orientprobe.storage.embeddings import read_attributes

AUTOMATIC = ("bfloat16", "float32")


def _pins_path(results: Path) -> Path:
    return results / "checkpoints" / "dtypes.json"


def resolve_dtypes(config: Study, results: Path, native: str) -> dict[str, str]:
    """A model that is new to the study takes the others' dtype, and the first takes the machine's `native` one."""
    pins = read_json(_pins_path(results)) if _pins_path(results).exists() else {}
    automatic = [name for name, model in config.models.items() if model.dtype == "auto"]
    fixed = {name: pins.get(name) or _stored_dtype(name, results) for name in automatic if _has_results(name, results)}
    default = _commonest([dtype for dtype in fixed.values() if dtype]) or native
    return {
        name: fixed.get(name) or default if name in automatic else model.dtype for name, model in config.models.items()
    }


def pin_dtypes(config: Study, results: Path, dtypes: Mapping[str, str]) -> None:
    pins = read_json(_pins_path(results)) if _pins_path(results).exists() else {}
    wanted = pins | {name: dtypes[name] for name, model in config.models.items() if model.dtype == "auto"}
    if wanted != pins:
        write_json(_pins_path(results), wanted)


def _has_results(name: str, results: Path) -> bool:
    """A run that made nothing, say for want of a working GPU, fixes nothing."""
    folders = (f"embeddings/{name}", f"embeddings/_untrained-{name}", f"answers/{name}", f"work/probe/{name}")
    return any(any((results / folder).glob("*/*")) for folder in folders)


def _stored_dtype(name: str, results: Path) -> str | None:
    """For a folder without pins, as 0.1.0 left it."""
    stored = []
    for path in results.glob(f"embeddings/{name}/*/*.h5"):
        with suppress(StudyError):
            stored.append(read_attributes(path).get("dtype"))
    return _commonest([dtype for dtype in stored if dtype in AUTOMATIC])


def _commonest(dtypes: list[str]) -> str | None:
    return Counter(sorted(dtypes)).most_common(1)[0][0] if dtypes else None
