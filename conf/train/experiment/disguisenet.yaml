# @package _global_
# After DisguiseNet: Siamese fine-tuning on DFW's training split, with impersonators as negatives.
# Start from VGG-Face with init=vgg_face_dag.pth.
defaults:
  - override /loss: contrastive

data:
  new: {name: dfw_train, from_benchmark: true}
init_recipe: null
init_strategy: naive
recipe:
  photos_per_person: 4
finetune:
  lr: 0.001
