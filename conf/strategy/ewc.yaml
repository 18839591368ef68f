# The class has the options and their defaults.
ewc:
  _target_: fgf.training.strategies.ewc.Ewc
