"""The kinds of repository. A new kind is a package with its `CHANGES`, added below."""

from benchmarks.escapes.kinds import engine, models, module, program, suite, upgrade

_KINDS = (models, engine, program, upgrade, module, suite)
CHANGES = [change for kind in _KINDS for change in kind.CHANGES]
