# For long runs on an Ampere or later GPU.
defaults:
  - default
  - _self_

accelerator: cuda
precision: bf16-mixed
compile: true
verifications: 40
