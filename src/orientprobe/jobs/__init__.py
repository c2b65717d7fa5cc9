"""What stages are built from: the kinds of spec, the plan that they add to, and the results that they read."""
