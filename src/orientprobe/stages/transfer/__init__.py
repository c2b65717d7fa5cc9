"""One set's probe, tested on other sets (the paper's background study)."""
