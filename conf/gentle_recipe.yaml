# A fine-tune that does not wreck a pretrained face model, convolutional or transformer.
optimizer: adamw
lr: 1e-4
weight_decay: 0.01
steps: null
epochs: 4
batch_size: 32
batchnorm: frozen # Statistics from a narrow set let in many times the false accepts.
classifier: centroids # A random classifier's first gradients damage a good backbone.
augment: {grey: 0.0, colour: 0.0, degrees: 0.0, zoom: 0.0}
