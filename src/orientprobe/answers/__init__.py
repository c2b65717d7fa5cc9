"""Reading the angle or the option out of what a model says."""
