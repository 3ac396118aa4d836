"""Repositories of another engine, which perfgate reaches as a `module`."""

from benchmarks.escapes.kinds.module import changes

CHANGES = changes.CHANGES
