"""What `dtype: auto` means for each model. Its first results fix that, so that all its sets agree."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from orientprobe.config.study import Study
from orientprobe.core.errors import StudyError
from orientprobe.core.files import read_json, write_json
from orientprobe.storage.embeddings import read_attributes

AUTOMATIC = ("bfloat16", "float32")
LAST_NAMES = "_last_names"  # among the pins: what each checkpoint's model was called


def _pins_path(results: Path) -> Path:
    return results / "checkpoints" / "dtypes.json"


def _pins(results: Path) -> dict[str, Any]:
    return read_json(_pins_path(results)) if _pins_path(results).exists() else {}


def resolve_dtypes(config: Study, results: Path, native: str) -> dict[str, str]:
    """A renamed model keeps its dtype, a new one takes the others', and the first takes the machine's `native` one."""
    pins = _pins(results)
    last_names = pins.pop(LAST_NAMES, {})
    automatic = {name: model for name, model in config.models.items() if model.dtype == "auto"}
    names = (name for name in {*pins, *automatic} if _has_results(name, results))
    fixed = {name: dtype for name in names if (dtype := pins.get(name) or _stored_dtype(name, results))}
    usual = _commonest([fixed[name] for name in automatic if name in fixed]) or _commonest(list(fixed.values()))
    dtypes: dict[str, str] = {name: model.dtype for name, model in config.models.items()}
    for name, model in automatic.items():
        known_as = name if name in fixed else last_names.get(model.checkpoint)
        dtypes[name] = fixed.get(known_as, usual or native)
    return dtypes


def pin_dtypes(config: Study, results: Path, dtypes: Mapping[str, str]) -> None:
    pins = _pins(results)
    automatic = {name: model for name, model in config.models.items() if model.dtype == "auto"}
    last_names = pins.get(LAST_NAMES, {}) | {model.checkpoint: name for name, model in automatic.items()}
    if (wanted := pins | {name: dtypes[name] for name in automatic} | {LAST_NAMES: last_names}) != pins:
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
