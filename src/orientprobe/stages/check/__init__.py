"""A short trial of each model, which `snakemake check` asks for."""
