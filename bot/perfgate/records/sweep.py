"""What is wrong according to the sweeps so far: the state that a tracking issue carries."""

from enum import StrEnum

from perfgate.records.fields import CommitHash, record
from perfgate.records.run import FORMAT_VERSION


class FindingKind(StrEnum):
    WRONG = "wrong"
    SLOWER = "slower"
    GROWS = "grows"  # in memory or time, over a soak
    ERROR = "error"
    LOST_PIN = "lost_pin"  # slower than a pin whose commit a rewrite took away
    INCOMPLETE = "incomplete"  # the sweep itself; `runner` and `id` are empty


@record
class Finding:
    kind: FindingKind
    runner: str = ""
    id: str = ""
    reason: str = ""


@record
class SweepState:
    """The findings that stand after the sweep of `commit`. None at all means that all is well."""

    version: int = FORMAT_VERSION
    commit: CommitHash | None = None
    findings: tuple[Finding, ...] = ()
