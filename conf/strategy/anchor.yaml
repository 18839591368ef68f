# The class has the options and their defaults.
anchor:
  _target_: fgf.training.strategies.anchor.Anchor
