# EdgeFace: xx_small, x_small, small or base. It takes aligned faces.
family: edgeface
args: {variant: xx_small}
size: null
trial: {size: 112, steps: 100} # What two CPU cores manage in the demo.
