"""From a config to jobs: which there are, which are still to do, and what each will cost."""
