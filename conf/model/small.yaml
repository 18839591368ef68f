# Six convolutions at 48 pixels.
family: small
size: null
trial: {size: 48, steps: 400} # What two CPU cores manage in the demo.
