# dopatorch -m hydra/launcher=slurm hydra.launcher.partition=NAME ...
# A job that is preempted or runs out of time is queued again, and goes on from its checkpoint.
defaults:
  - submitit_slurm

cpus_per_task: 4
mem_gb: 8
timeout_min: 240
signal_delay_s: 120
max_num_timeout: 20
array_parallelism: 64
