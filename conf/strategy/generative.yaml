# The class has the options and their defaults.
generative:
  _target_: fgf.training.strategies.generative.Generative
