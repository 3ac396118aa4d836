"""Repositories that pin ONNX Runtime, and whose pull requests move the pin."""

from benchmarks.escapes.kinds.upgrade import faults, harmless_changes

CHANGES = [*faults.CHANGES, *harmless_changes.CHANGES]
