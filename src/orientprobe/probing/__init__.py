"""The solvers, splits and intervals that analyses share. Arrays in, numbers out."""
