# @package _global_
# Hydra keeps no folders or logs of its own: everything is in the workspace.
defaults:
  - override /hydra/hydra_logging: none
  - override /hydra/job_logging: none

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${workspace}/sweeps
    subdir: .
