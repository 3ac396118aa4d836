"""From ONNX to the engine's graphs."""

from perfgate_engine.frontend import converters as converters
from perfgate_engine.frontend import counted as counted
