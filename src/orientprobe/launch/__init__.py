"""All that touches Snakemake's objects or Slurm's commands."""
