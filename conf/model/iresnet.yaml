# InsightFace's IResNet. It takes aligned faces.
family: iresnet
args: {depths: [2, 2, 2, 2]}
size: null
trial: {size: 112, steps: 100} # What two CPU cores manage in the demo.
