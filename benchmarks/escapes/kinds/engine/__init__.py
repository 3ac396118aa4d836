"""Repositories that hold a copy of this project's engine."""

from benchmarks.escapes.kinds.engine import faults, harmless_changes

CHANGES = [*faults.CHANGES, *harmless_changes.CHANGES]
