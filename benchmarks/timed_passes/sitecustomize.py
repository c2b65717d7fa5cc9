"""On PYTHONPATH, this notes the core-seconds of every forward pass, in each process that comes to import torch."""

import os
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def time_passes(torch: Any) -> None:
    call, inside = torch.nn.Module.__call__, []

    def timed(*arguments: Any, **keywords: Any) -> Any:
        if inside:
            return call(*arguments, **keywords)
        inside.append(time.perf_counter())
        try:
            return call(*arguments, **keywords)
        finally:
            with Path(os.environ["PASSES_FILE"]).open("a") as file:
                print((time.perf_counter() - inside.pop()) * torch.get_num_threads(), file=file)

    torch.nn.Module.__call__ = timed


class AfterImportingTorch:
    def find_spec(self, name: str, *_: Any) -> Any:
        if name != "torch":
            return None
        sys.meta_path.remove(self)
        spec: Any = find_spec(name)
        sys.meta_path.insert(0, self)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), time_passes(module))
        return spec


sys.meta_path.insert(0, AfterImportingTorch())
