"""ONNX graphs: run by ONNX Runtime, trained in torch, and exported with their structure unchanged.

onnx and onnxruntime are slow to import. Import every module here except `conversion` inside the function that uses it.
"""
