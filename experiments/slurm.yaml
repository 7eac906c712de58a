# @package _global_
# A large set as a Slurm array of four shards. `asrdecode merge` joins them.
defaults:
  - override /hydra/launcher: submitit_slurm

shards: 4
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      shard: range(4)
  launcher:
    partition: null
    cpus_per_task: 4
    gpus_per_node: 1
    mem_gb: 16
    timeout_min: 120
    max_num_timeout: 3  # a job that runs out of time is queued again, and resumes
