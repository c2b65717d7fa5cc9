"""Probe vision-language models for the angle of a rotated picture."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from orientprobe.core.version import VERSION

if TYPE_CHECKING:
    from orientprobe.answers.chosen import parse_choice
    from orientprobe.answers.parse import parse_angle
    from orientprobe.api.evaluation import evaluate
    from orientprobe.api.predict import predict
    from orientprobe.api.probe import fit_probe, load_probe
    from orientprobe.api.study import open_study

__version__ = VERSION
__all__ = ["evaluate", "fit_probe", "load_probe", "open_study", "parse_angle", "parse_choice", "predict"]
_HOMES = {
    "evaluate": "api.evaluation",
    "fit_probe": "api.probe",
    "load_probe": "api.probe",
    "open_study": "api.study",
    "parse_angle": "answers.parse",
    "parse_choice": "answers.chosen",
    "predict": "api.predict",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that reading the Snakefile stays quick.
    if name not in _HOMES:
        raise AttributeError(f"module 'orientprobe' has no attribute {name!r}")
    return getattr(import_module(f"orientprobe.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
