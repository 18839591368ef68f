# @package _global_
# After DDRNET: an Inception network trained with softmax and centre loss.
defaults:
  - override /model: timm
  - override /loss: softmax
  - override /stage: scratch

model:
  name: inception_v3
  trial: {size: 80, steps: 60}
loss:
  centre: 0.003
data:
  new: {without_benchmark: true}
