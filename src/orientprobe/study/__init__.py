"""From a config to the specs of its jobs. Only the process that runs Snakemake imports this."""
