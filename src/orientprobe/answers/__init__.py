"""Reading the angle out of what a model says."""
