"""A whole study: its survey, the loops over the stages, and the upkeep of its results."""
