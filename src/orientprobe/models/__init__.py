"""The only package that imports torch."""

import gc
import os

# Importing torch and transformers makes a million lasting objects. Sweeping less often saves each job a second.
gc.set_threshold(200_000)
# Huge pages for large tensors, whose page faults otherwise take a tenth of a batch's time on a CPU.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
