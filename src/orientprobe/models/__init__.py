"""Loading and running models. Only this package and the stages' run.py import torch."""

import gc
import logging
import os
import sys

# No job runs code from the hub. transformers would fetch kernels on CUDA, and bitsandbytes, which has no
# switch for it, on a CPU. Both do without if the package that fetches them cannot be imported.
os.environ["USE_HUB_KERNELS"] = "0"
sys.modules.setdefault("kernels", None)  # type: ignore[arg-type]
logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)  # which would advise installing it

# Importing torch and transformers makes a million lasting objects. Sweeping less often saves each job a second.
gc.set_threshold(200_000)
