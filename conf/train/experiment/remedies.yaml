# @package _global_
# The paper's remedies from one pretraining, with one control and the joint stage as the upper bound. Run with -m.
finetune:
  classifier: centroids

hydra:
  sweeper:
    params:
      stage: finetune,scratch,joint
      strategy: naive,frozen,replay,generative,lwf,distill,ewc,l2sp,wise,[l2sp,wise]
