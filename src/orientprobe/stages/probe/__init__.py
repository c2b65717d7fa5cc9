"""The probes of every tap, pooling and split, beside their controls."""
