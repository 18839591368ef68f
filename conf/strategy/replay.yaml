# The class has the options and their defaults.
replay:
  _target_: fgf.training.strategies.replay.Replay
