"""On PYTHONPATH, this tells transformers that the device is CUDA, from the moment that it is imported."""

import sys
from importlib.machinery import PathFinder

KERNELS = "transformers.integrations.hub_kernels"


class Pretence:
    @staticmethod
    def find_spec(name, path, target=None):
        if name != KERNELS:
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_patch(module):
            execute(module)
            module.get_device_type = lambda *_, **__: "cuda"
            sys.modules["torch"].cuda.get_device_capability = lambda *_, **__: (8, 0)

        spec.loader.exec_module = execute_and_patch
        return spec


sys.meta_path.insert(0, Pretence)
