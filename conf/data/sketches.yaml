# @package _global_
# The engineer's case on generated faces: the demo's pretrained model is fine-tuned on pencil sketches.
defaults:
  - demo
  - /gentle_recipe@finetune
  - _self_

data:
  name: sketches # Selects fgf.study.data_sources.SketchesDataSource.
  new: {name: sketches}
finetune:
  steps: 200
