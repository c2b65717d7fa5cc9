"""Each stage beside its best alternative. docs/performance.md has the figures."""
