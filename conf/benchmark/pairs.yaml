# A list of pairs, with ten-fold accuracy.
kind: pairs
root: null
pairs: null
aligned: false
