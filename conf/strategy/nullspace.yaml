# The class has the options and their defaults.
nullspace:
  _target_: fgf.training.strategies.nullspace.Nullspace
