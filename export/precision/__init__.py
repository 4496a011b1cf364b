"""Writing FP16 or INT8 into a graph."""
