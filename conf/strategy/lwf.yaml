# The class has the options and their defaults.
lwf:
  _target_: fgf.training.strategies.lwf.Lwf
