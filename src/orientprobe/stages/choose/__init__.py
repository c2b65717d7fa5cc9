"""Closed questions, and a probe that makes the same choice."""
