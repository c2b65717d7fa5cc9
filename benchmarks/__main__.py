"""python -m benchmarks [NAME …]"""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

BENCHMARKS = {
    "probe": "analysis",
    "checksums": "analysis",
    "splits": "analysis",
    "substitution": "analysis",
    "two_images": "two_images",
    "evaluation": "evaluation",
    "targets": "evaluation",
    "pooled": "photos",
    "million": "photos",
    "plan_photos": "photos",
    "plan_real_photos": "scenes",
    "scenes": "scenes",
    "stimuli": "pipeline",
    "dry_run": "pipeline",
    "smolvlm": "models",
    "towers": "models",
    "siglip": "models",
    "across_photos": "models",
    "answers": "models",
    "choices": "choices",
    "training": "training",
    "interfaces": "interfaces",
    "whole_study": "whole_study",
    "gpu": "gpu",
    "growth": "growth",
    "verdicts": "verdicts",
}


def main(names: list[str]) -> None:
    if unknown := set(names) - BENCHMARKS.keys():
        raise SystemExit(f"There is no benchmark {unknown.pop()}. Choose from: {', '.join(BENCHMARKS)}.")
    # These would hold OpenBLAS to an old, slow kernel, and so flatter whichever side uses it less.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    with tempfile.TemporaryDirectory() as folder:
        for name in names or BENCHMARKS:
            getattr(import_module(f"benchmarks.{BENCHMARKS[name]}"), name)(Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
