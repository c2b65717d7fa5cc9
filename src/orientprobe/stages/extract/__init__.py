"""A model's features, and its untrained twin's."""
