"""All that a backend is started with."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from perfgate.sides.subjects import Subject
from perfgate.system.channel import thread_environ
from perfgate.system.sharing import NO_COMPANY, Company
from perfgate.system.workspace import Workspace


@dataclass(frozen=True)
class Launch:
    """`timeout_s` can only shorten the zoo's. `on_tuning` gets the runtime's progress lines.

    `other` is the other side, where this process will be asked for its code to compare with that.
    A process that `profiles` may give up speed for truer times of its steps. One that runs
    `for_both` sides notes the files that it opens.
    """

    subject: Subject
    workspace: Workspace
    timeout_s: float = math.inf
    on_tuning: Callable[[str], None] = lambda line: None
    company: Company = NO_COMPANY
    other: Subject | None = None
    profiles: bool = False
    for_both: bool = False

    @property
    def limit_s(self) -> float:
        return min(self.subject.case.entry.timeout, self.timeout_s)

    @property
    def variables(self) -> dict[str, str]:
        """Those that the zoo sets."""
        case = self.subject.case
        return {**thread_environ(case.threads), **case.entry.env}
