"""From the results of all jobs to the study's tables. docs/outputs.md describes each column."""
