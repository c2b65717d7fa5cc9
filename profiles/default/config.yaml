# Snakemake reads this for every run. --cores overrides it.
cores: all
scheduler: greedy
