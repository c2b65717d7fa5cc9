"""Feature substitution (the paper's section 5), and probes refitted on few features."""
