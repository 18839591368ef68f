# @package _global_
# MS-Celeb-1M, VGGFace2 and DFW under FGF_DATA, with the VGGFace2 paper's recipe.
defaults:
  - /model: resnet50
  - /loss: softmax
  - /benchmark: dfw
  - /training_set@data.old
  - /training_set@data.new
  - /training_set@data.general
  - _self_

data:
  name: paper # Selects fgf.study.data_sources.PaperDataSource.
  root: ${fgf_data:}
  seed: 0
  old: {name: msceleb, root: "${data.root}/msceleb"}
  new: {name: vggface2, root: "${data.root}/vggface2"}
  general: {name: general}
benchmark:
  root: ${data.root}/dfw
init_recipe: null # The paper's own fine-tune, also from init=.
init_strategy: naive
recipe:
  epochs: 24
  batch_size: 256
  warmup: 0.01
  drops: [[0.5, 0.1], [0.75, 0.01]]
  weight_decay: 1e-4
finetune:
  lr: 0.005
  drops: [[0.5, 0.2]]
