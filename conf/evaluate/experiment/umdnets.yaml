# @package _global_
# After UMDNets: the models' scores are averaged.
ensembles: all
