"""Small adapters that are trained to pass the angle on to the answer."""
