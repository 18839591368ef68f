# Any timm model, by name.
family: timm
name: ???
pretrained: false
size: null
trial: {size: 64, steps: 160} # What two CPU cores manage in the demo.
