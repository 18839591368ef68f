"""Face models: backbones, losses, published weight layouts, ONNX graphs and model files."""
