# @package _global_
# One SLURM job for each job of a sweep, requeued on pre-emption and at its time limit. Run with -m.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    submitit_folder: ${workspace}/slurm/%j
    name: fgf
    nodes: 1
    tasks_per_node: ${trainer.devices}
    gpus_per_node: ${trainer.devices}
    cpus_per_task: 16
    mem_gb: 64
    timeout_min: 1440
    signal_delay_s: 300 # Time to finish a step and save, before the limit.
    max_num_timeout: 30
