"""Repositories that hold a copy of this project's engine."""

from benchmarks.escapes.kinds.engine import executor_faults, faults, harmless_changes

CHANGES = [*faults.CHANGES, *executor_faults.CHANGES, *harmless_changes.CHANGES]
