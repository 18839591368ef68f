# Disguised Faces in the Wild, with its three protocols.
kind: dfw
root: null
split: test
boxes: true
mask: true
aligned: false
