"""A set's frames as raw pixels, which are every model's control, and what the tables say of the set itself."""
