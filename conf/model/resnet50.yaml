# ResNet-50 in Oxford's variant, 2,048-d.
family: resnet50
size: null
trial: {size: 56, steps: 160} # What two CPU cores manage in the demo.
