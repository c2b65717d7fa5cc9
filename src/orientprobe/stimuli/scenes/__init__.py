"""Finds the pictures that show one scene. Only planning imports this. docs/groups.md has the method."""
