"""The kinds of repository. A new kind is a package with its `CHANGES`, added below."""

from benchmarks.escapes.kinds import engine, models, module, program, upgrade

CHANGES = [*models.CHANGES, *engine.CHANGES, *program.CHANGES, *upgrade.CHANGES, *module.CHANGES]
