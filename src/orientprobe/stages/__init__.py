"""One folder a stage, which nothing above this package names. docs/architecture.md walks through adding one.

spec.py has its settings, plan and cost, and never imports torch. run.py does its work, tables.py makes its rows, and
report.py its part of the report. A stage with no tables can be one file.
"""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from orientprobe.core.specs import Spec
from orientprobe.jobs.case import StageTables
from orientprobe.jobs.plan import Stage

if TYPE_CHECKING:  # it imports matplotlib, which only the report needs
    from orientprobe.report.parts import StageReport


@cache
def _by_name() -> dict[str, Stage]:
    found = {
        module.name: import_module(f"{__name__}.{module.name}" + (".spec" if module.ispkg else "")).STAGE
        for module in pkgutil.iter_modules(__path__)
    }
    return dict(sorted(found.items(), key=lambda item: item[1].order))


def _modules(part: str) -> list[ModuleType]:
    having = (name for name in _by_name() if Path(__path__[0], name, f"{part}.py").exists())
    return [import_module(f"{__name__}.{name}.{part}") for name in having]


def all_stages() -> list[Stage]:
    return list(_by_name().values())


def all_spec_kinds() -> list[type[Spec]]:
    return [kind for stage in all_stages() for kind in stage.jobs]


def all_tables() -> list[StageTables]:
    return [module.TABLES for module in _modules("tables")]


def all_reports() -> list["StageReport"]:
    return [module.REPORT for module in _modules("report")]
