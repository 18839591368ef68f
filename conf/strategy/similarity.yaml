# The class has the options and their defaults.
similarity:
  _target_: fgf.training.strategies.similarity.Similarity
