"""What is known of a model from its files, without loading it. Planning needs no more, and so no torch."""
