"""The only package that imports torch."""

import gc

# Importing torch and transformers makes a million lasting objects. Sweeping less often saves each job a second.
gc.set_threshold(200_000)
