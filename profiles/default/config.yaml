# Snakemake reads this for every run, and lets it override any --profile.
__use_yte__: true
__definitions__:
  - import os, sys
  - has_profile = "SNAKEMAKE_PROFILE" in os.environ or any(word.startswith("--profile") for word in sys.argv)

# Not beside a profile, where the login node's cores would cap each job's. --cores overrides it.
?if not has_profile:
  cores: all
scheduler: greedy
rerun-incomplete: true
keep-going: true
