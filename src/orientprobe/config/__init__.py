"""The typed config. config/README.md describes each key."""
