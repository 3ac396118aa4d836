"""A repository of several cases, which a change slows too little for any one row to be red."""

from benchmarks.escapes.kinds.suite import changes

CHANGES = changes.CHANGES
