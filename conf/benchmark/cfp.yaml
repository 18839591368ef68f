# Celebrities in Frontal-Profile, as distributed. pairs=DIR/Protocol/Split/FF picks its other protocol.
kind: cfp
root: null
pairs: null
aligned: false
