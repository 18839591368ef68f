# Writes into each stage's directory. View with: tensorboard --logdir runs
tensorboard:
  _target_: pytorch_lightning.loggers.TensorBoardLogger
  name: tensorboard
  version: ""
  default_hp_metric: false
