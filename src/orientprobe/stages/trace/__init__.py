"""Follows the angle through a language model, by shuffling, patching and blocking."""
