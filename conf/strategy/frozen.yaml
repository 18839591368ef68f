# The class has the options and their defaults.
frozen:
  _target_: fgf.training.strategies.frozen.Frozen
