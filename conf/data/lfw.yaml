# @package _global_
# One dataset, whose identities are split into old, new, both and unseen. With no root, LFW is downloaded.
defaults:
  - /model: small
  - /loss: cosface
  - /benchmark: auto
  - /training_set@data.old
  - /training_set@data.new
  - /training_set@data.general
  - _self_

data:
  name: lfw # Selects fgf.study.data_sources.PooledDataSource.
  root: null
  seed: 0 # The split's own seed.
  task_count: null # Split the identities into this many tasks, which are learnt in turn.
  base_fraction: null # Of them, for a base task. By default it is a half from random weights, and otherwise 0.
  old: {name: old}
  new: {name: new}
  general: {name: general}
model:
  size: ${model.trial.size}
loss_scale: 16.0 # The default scale of fgf's losses. Fewer classes need less.
recipe:
  optimizer: adamw # It gets much further than SGD in a few hundred steps.
  lr: 0.003
  weight_decay: 0.2
  steps: 700
  augment: {grey: 0.1, colour: 0.3, degrees: 8.0, zoom: 0.08}
