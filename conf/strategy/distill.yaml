# The class has the options and their defaults.
distill:
  _target_: fgf.training.strategies.distill.Distill
