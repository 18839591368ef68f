# @package _global_
# Generated faces, written in the three real layouts.
defaults:
  - /model: small
  - /loss: cosface
  - /benchmark: auto
  - /training_set@data.old
  - /training_set@data.new
  - /training_set@data.general
  - _self_

data:
  name: demo # Selects fgf.study.data_sources.DemoDataSource.
  seed: 0
  people: 320
  large_benchmark: true
  old: {name: msceleb}
  new: {name: vggface2}
  general: {name: general}
model:
  size: ${model.trial.size}
loss_scale: 16.0 # The default scale of fgf's losses. Fewer classes need less.
recipe:
  optimizer: adamw # It gets much further than SGD in a few hundred steps.
  lr: 0.003
  weight_decay: 0.2
  steps: ${model.trial.steps}
  augment: {grey: 0.0, colour: 0.1}
