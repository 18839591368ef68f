# @package _global_
# Every epoch repeats the first three batches. Nothing is stored.
trainer:
  overfit_batches: 3
  log_every_n_steps: 1
