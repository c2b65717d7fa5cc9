"""Applies a finished study's probes to new pictures."""
