"""Arrays in, results out. Nothing here imports torch or knows a model."""
