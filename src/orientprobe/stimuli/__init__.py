"""From photos to labelled frames. Uses pillow and numpy alone."""
