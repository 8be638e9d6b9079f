"""Build TensorRT engines from the ONNX graphs, and run them."""
