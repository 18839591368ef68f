# The class has the options and their defaults.
prototypes:
  _target_: fgf.training.strategies.prototypes.Prototypes
