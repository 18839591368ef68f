# @package _global_
# After MiRA-Face: each model is also scored after a PCA fitted on DFW's training split.
pca: 250
