# Recognised from benchmark.root. With no root, the study's own benchmark.
kind: auto
root: null
boxes: true
aligned: false
