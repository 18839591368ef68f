# The class has the options and their defaults.
wise:
  _target_: fgf.training.strategies.wise.Wise
