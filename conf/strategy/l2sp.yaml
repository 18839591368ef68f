# The class has the options and their defaults.
l2sp:
  _target_: fgf.training.strategies.l2sp.L2sp
