"""`perfgate doctor`: what works on this machine, and how to fix the rest."""

import os
import textwrap

from perfgate.cli import options
from perfgate.cli.cache import using_caches
from perfgate.cli.terminal import show
from perfgate.errors import RunError


@using_caches()
def doctor(zoo: options.ZooOption = options.DEFAULT_ZOO) -> None:
    """Try what perfgate needs, and say how to fix what does not work.

    Exits 3 if anything is broken. What is only absent, such as a GPU, is no failure.
    """
    from perfgate.cli.progress import Lines
    from perfgate.upkeep.doctor import Health, examine_machine

    broken = []
    for subject, finding in examine_machine(zoo, os.environ, Lines()):
        label = f"{finding.state:<8}{subject:<9}"
        show(label + textwrap.indent(finding.detail, " " * len(label)).lstrip())
        if finding.state is Health.BROKEN:
            broken.append(subject)
    if broken:
        raise RunError(f"fix what is marked as broken above: {', '.join(broken)}")
