"""Features that were made elsewhere, as one more source."""
