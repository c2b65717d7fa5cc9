"""One module an analysis. Any subclass of `Analysis` in this package is planned, and its tables are written."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from orientprobe.analyses.base import Analysis


@cache
def all_analyses() -> dict[str, type[Analysis]]:
    """By their rules' names."""
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return {analysis.rule: analysis for analysis in Analysis.__subclasses__()}
