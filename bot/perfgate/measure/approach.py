"""What differs between the trials of a check, a refresh, a sweep and the other jobs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from perfgate.judge import wants_another_observation, wants_another_pair
from perfgate.judge.speed import is_identical
from perfgate.measure.accuracy.exam import Exam
from perfgate.measure.accuracy.examiner import Examiner
from perfgate.measure.bursts import WATCH, Span
from perfgate.records import CaseRun, Role, Rules, StoredLatency
from perfgate.sides.subjects import Subject


class Approach(ABC):
    """How a job measures its cases. The defaults compare the rates and outputs of two sides."""

    @abstractmethod
    def next_sides(self, case: CaseRun) -> list[Role]:
        """Both sides for a pair, one for an observation of its own, or none when it is done."""

    def asks_for_more(self, cases: Sequence[CaseRun]) -> bool:
        """Asked whenever no case wants more. After a yes, `next_sides` may want more again."""
        return False

    def find_stored(self, case: CaseRun) -> StoredLatency | None:
        """Asked once, when the sides' input shapes are known."""
        return None

    def checked_roles(self) -> tuple[Role, ...]:
        """The sides whose outputs count. Any other is only timed."""
        return tuple(Role)

    def set_exam(
        self, head: Subject, base: Subject | None, rules: Rules, examiner: Examiner
    ) -> Exam:
        return Exam(head, base, rules, examiner)

    def trusts_fingerprints(self) -> bool:
        """Whether sides that run the same code may stop after one pair."""
        return False

    def times_same_code(self, case: CaseRun, instances: int) -> bool:
        """Whether so many instances stand for two sides of one code, and so need few bursts."""
        return instances > 1 and is_identical(case)

    def weighs_costs(self) -> bool:
        """Whether the sides' compile time, memory and p99 latency are compared too."""
        return False

    def shares_processes(self) -> bool:
        """Whether several instances of a head that stands alone may load in one process."""
        return True

    def watch(self) -> Span:
        """How long an instance of head is watched for stalls."""
        return WATCH

    def soak_s(self) -> float:
        """How long one instance of head is called for, at the end."""
        return 0


class OneCommitApproach(Approach):
    """Head's outputs stand alone, and are also checked on a third seed and on edge values."""

    def checked_roles(self) -> tuple[Role, ...]:
        return (Role.HEAD,)

    def set_exam(
        self, head: Subject, base: Subject | None, rules: Rules, examiner: Examiner
    ) -> Exam:
        return Exam(head, base, rules, examiner, thorough=True)


class HeadAlone(Approach):
    """A few instances of head, for a rate that is compared with nothing."""

    def next_sides(self, case: CaseRun) -> list[Role]:
        return [Role.HEAD] if case.head and wants_another_observation(case.head) else []


class HeadForBoth(Approach):
    """One short observation of head, which stands for a base that looks alike too."""

    def next_sides(self, case: CaseRun) -> list[Role]:
        return [Role.HEAD] if case.head and not case.head.observations else []

    def times_same_code(self, case: CaseRun, instances: int) -> bool:
        return True


def in_pairs(case: CaseRun, total_cases: int) -> list[Role]:
    """Pairs until the case is settled. A head that has no partner still gets a rate."""
    if wants_another_pair(case, total_cases):
        return [Role.BASE, Role.HEAD]
    return [] if case.pairs or case.ran_head_for_both else HeadAlone().next_sides(case)
