# Your site's names. Memory, time, cores and GPUs come from each job's size.
set-resources:
  extract: &gpu_jobs
    slurm_partition: gpu # the partition that has GPUs
    # gpu_model: a100
  ask: *gpu_jobs
  steer: *gpu_jobs

# Other jobs go to the cluster's default partition, under your default account. To name them:
# default-resources:
#   slurm_partition: cpu
#   slurm_account: my_project

executor: slurm
jobs: 100
local-cores: 2
retries: 2 # each retry gets 1.5 times the memory and twice the time, and goes on where the last one stopped
keep-going: true
latency-wait: 60

# squeue works without job accounting, where sacct would hang. Use sacct if MinJobAge is under 200 s.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10
