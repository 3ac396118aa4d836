"""Repositories of a program that each side builds, and that the zoo runs as a command."""

from benchmarks.escapes.kinds.program import faults, harmless_changes

CHANGES = [*faults.CHANGES, *harmless_changes.CHANGES]
