# Oxford's SE-ResNet-50 with a 256-d projection.
family: seresnet50
args: {embedding: 256}
size: null
trial: {size: 56, steps: 160} # What two CPU cores manage in the demo.
