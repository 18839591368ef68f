# The class has the options and their defaults.
lora:
  _target_: fgf.training.strategies.lora.Lora
