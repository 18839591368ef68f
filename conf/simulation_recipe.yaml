# What a fine-tune on occluded reference faces changes in gentle_recipe.yaml.
steps: 400
batch_size: 24
augment:
  simulation: {probability: 0.9, perturbation: 0.4, grey: 0.2, degrees: 5.0, zoom: 0.12}
