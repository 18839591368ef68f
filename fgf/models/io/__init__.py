"""Read and write model files: fgf's own, publishers' checkpoints, and timm models on the Hugging Face hub."""
