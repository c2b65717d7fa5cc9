"""Changes a model's features along its probe's directions, to see whether its answer follows."""
