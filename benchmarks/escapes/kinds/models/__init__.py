"""Repositories of model files, which run on ONNX Runtime."""

from benchmarks.escapes.kinds.models import faults, harmless_changes, quality, zoo_faults

CHANGES = [*faults.CHANGES, *zoo_faults.CHANGES, *harmless_changes.CHANGES, *quality.CHANGES]
