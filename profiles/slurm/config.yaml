# Your site's names. Memory, time, cores and GPUs come from each job's size.
set-resources:
  extract: &gpu_jobs
    # The partition that has GPUs, and the one for `device: cpu`. None is the cluster's default.
    slurm_partition: "'gpu' if $ORIENTPROBE_GPU else None"
    # gpu_model: a100
    # gpu: 2 # cards a job, for a model that does not fit one
    # gres: gpu:1 # at a site that wants --gres in place of --gpus
  ask: *gpu_jobs
  steer: *gpu_jobs
  choose: *gpu_jobs
  trace: *gpu_jobs
  repair: *gpu_jobs
  check_model: *gpu_jobs

default-resources:
  # slurm_account: my_project
  # slurm_partition: cpu # for all other jobs
  runtime: 60 # minutes, for rules of your own

executor: slurm
jobs: 100
cores: 64 # the most that one job may take
local-cores: 2
retries: 2 # each retry gets 1.5 times the memory and twice the time, and goes on where the last one stopped
keep-going: true
latency-wait: 60

# Analyses that take seconds share a submission.
group-components: { pixels: 8, analyses: 8 }

slurm-status-command: squeue # or sacct
slurm-init-seconds-before-status-checks: 10
