# @package _global_
# One step of each stage. Nothing is stored.
trainer:
  fast_dev_run: true
  verifications: 0
