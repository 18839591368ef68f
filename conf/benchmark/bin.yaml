# InsightFace's lfw.bin and its like, or a folder of them, with flip and ten-fold accuracy.
kind: bin
root: null
