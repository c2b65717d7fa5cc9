"""Keys, specs, files and errors. Knows nothing of pictures or models."""
