# @package _global_
# The paper's two ResNet-50 models, and the stage-one model that it lacks. Run with -m.
defaults:
  - override /data: paper

hydra:
  sweeper:
    params:
      stage: pretrain,finetune,scratch
