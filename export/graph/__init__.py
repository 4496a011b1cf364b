"""Making, checking and changing the FP32 ONNX graph."""
