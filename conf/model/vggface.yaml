# VGG-16; the embedding is fc7 before its ReLU.
family: vggface
size: null
trial: {size: 48, steps: 100} # What two CPU cores manage in the demo.
