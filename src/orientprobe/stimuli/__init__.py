"""From photos to labelled frames. Rendering uses pillow and numpy alone."""
