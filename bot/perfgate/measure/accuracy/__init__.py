"""Compares a side's outputs with ONNX Runtime's."""
