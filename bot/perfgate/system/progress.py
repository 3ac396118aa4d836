"""What a run tells of its progress. The command line decides how to show it."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol


class Activity(Enum):
    PREPARING = auto()
    CHECKING = auto()  # the case is number `count` of `total`
    FEEDING = auto()  # one `side` has gone through `count` of the `total` rows
    PAIRING = auto()  # the case has `count` pairs so far
    TIMING = auto()  # the case has `count` instances so far
    SOAKING = auto()


@dataclass(frozen=True)
class Stage:
    """What starts now."""

    activity: Activity
    case_id: str = ""
    count: int = 0
    total: int = 0
    side: str = ""


class Progress(Protocol):
    def note(self, line: str) -> None:
        """Something worth a line of its own, such as a download."""

    def advance(self, stage: Stage, done: float, left_s: float | None) -> None:
        """With the share of the run that is done, and the time left if it is known."""
