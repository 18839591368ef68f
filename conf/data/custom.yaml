# @package _global_
# Your own sets. With no benchmark.root, each holds out a benchmark of its own.
defaults:
  - /model: resnet50
  - /loss: cosface
  - /benchmark: auto
  - /training_set@data.old
  - /training_set@data.new
  - /training_set@data.general
  - /gentle_recipe@finetune
  - _self_

data:
  name: custom # Selects fgf.study.data_sources.CustomDataSource.
  seed: 0
  task_count: null # Split the identities into this many tasks, which are learnt in turn.
  base_fraction: null # Of them, for a base task. By default it is a half from random weights, and otherwise 0.
  old: {name: old}
  new: {name: new, simulate: []} # Any of mask, scarf and sunglasses.
  general: {name: general, download: false}
  sequence: [] # Several new sets, learnt in turn, in place of new.root.
  same_numbers: null
  keep_repeats: false
  label_decisions: null # An edited copy of label_issues.csv.
recipe:
  epochs: 30
