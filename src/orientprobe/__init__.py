"""Probe vision-language models for the angle of a rotated picture."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orientprobe.answers.parse import parse_angle
    from orientprobe.probing.probe import fit_probe

__version__ = "0.2.0"
__all__ = ["fit_probe", "parse_angle"]
_HOMES = {"fit_probe": "probing.probe", "parse_angle": "answers.parse"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that reading the Snakefile stays quick.
    if name not in _HOMES:
        raise AttributeError(f"module 'orientprobe' has no attribute {name!r}")
    return getattr(import_module(f"orientprobe.{_HOMES[name]}"), name)
