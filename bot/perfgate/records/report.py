"""The judged result: report.json. Only `perfgate.judge` builds these records."""

from enum import StrEnum
from typing import Annotated, ClassVar, Literal

from pydantic import AwareDatetime, Field

from perfgate.records.accuracy import OutputError
from perfgate.records.budgets import BudgetResult
from perfgate.records.case import InterfaceChange, StoredLatency
from perfgate.records.causes import FaultSearch, Slowdown
from perfgate.records.costs import CostChange
from perfgate.records.failure import Failure
from perfgate.records.fields import Amount, CommitHash, Count, Ordinal, record
from perfgate.records.metrics import MetricResult, MetricValue
from perfgate.records.row_ids import zoo_id
from perfgate.records.rules import Rules
from perfgate.records.run import FORMAT_VERSION, Run, RunKind


class Verdict(StrEnum):
    PASS = "pass"
    REVIEW = "review"
    FAIL = "fail"


class SpeedStatus(StrEnum):
    UNCHANGED = "unchanged"
    FASTER = "faster"
    SLOWER = "slower"
    INCONCLUSIVE = "inconclusive"
    NEW = "new"
    REMOVED = "removed"
    NO_BASELINE = "no_baseline"
    ERROR = "error"


class AccuracyStatus(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    KNOWN_FAILURE = "known_failure"
    CHANGED = "changed"
    UNCHECKED = "unchecked"
    SKIPPED = "skipped"


@record
class Speed:
    """Rates in inferences per second. `change` is `rate_head / rate_base - 1`.

    `interval` is the two-sided 95% interval of `change`. `stored` is set where `rate_base` comes
    from the store. `failure` is that of the side that broke. `identical` says that the sides have
    the same fingerprint.
    """

    status: SpeedStatus
    rate_base: Amount | None = None
    rate_head: Amount | None = None
    change: float | None = None
    interval: tuple[float, float] | None = None
    pairs: Count = 0
    reason: str | None = None
    stored: StoredLatency | None = None
    failure: Failure | None = None
    identical: bool = False
    cause: Slowdown | None = None


@record
class Accuracy:
    """`errors` has head's worst error for each output; `failure` is the reference's.

    `advice` says what to do about the status. `rows` counts those of the zoo's input files.
    `changes` compares a changed model's outputs with those of the base's.
    """

    status: AccuracyStatus
    reason: str | None = None
    advice: str | None = None
    rows: Count = 0
    errors: tuple[OutputError, ...] = ()
    changes: tuple[OutputError, ...] = ()
    failure: Failure | None = None
    cause: FaultSearch | None = None


@record
class Crashes:
    """A side that works now crashed in `count` of its `attempts`."""

    side: Literal["base", "head"]
    count: Ordinal
    attempts: Ordinal
    last: Failure


@record
class Standing:
    """Head's rate and size over those of its `reference`, whose row is `reference_id`.

    `metrics` has that row's values, of those metrics that both measure in the same way.
    """

    reference: str
    reference_id: str | None = None
    rate_ratio: Amount | None = None
    size_ratio: Amount | None = None
    metrics: tuple[MetricValue, ...] = ()


@record
class CaseResult:
    """One row: a case on one kind of runner, judged by `rules`.

    `verdict` is what this row alone would give. It counts only if `rules.gate` is set.
    `accepted` says that an acceptance turned it from `fail` into `review`.
    `costs` has only those that moved. `bytes_base` and `bytes_head` are the model's sizes.
    """

    id: str
    model: str
    batch: Ordinal
    precision: str
    computes_in: tuple[str, ...] = ()
    runner: str
    backend: str
    verdict: Verdict
    accepted: bool = False
    speed: Speed
    accuracy: Accuracy
    costs: tuple[CostChange, ...] = ()
    budgets: tuple[BudgetResult, ...] = ()
    bytes_base: Count | None = None
    bytes_head: Count | None = None
    standing: Standing | None = None
    crashes: tuple[Crashes, ...] = ()
    interface: tuple[InterfaceChange, ...] = ()
    metrics: tuple[MetricResult, ...] = ()
    rules: Rules

    @property
    def breaks(self) -> tuple[InterfaceChange, ...]:
        return tuple(change for change in self.interface if change.breaks_callers)


@record
class Overall:
    """The geometric mean of the change in rate, over a runner's gated and compared `cases`.

    `interval` is its two-sided 95% interval. `same_code` says that every case has the same
    fingerprint on both sides. `zoo` is set if the cases are only that zoo's. `verdict` and
    `accepted` are as for a row. Where it is not green, `rest` is its change without the rows that
    are slower or were accepted as slower, and `lowest_rest` the low end of that one's interval.
    """

    LEAST_CASES: ClassVar[int] = 5

    change: float
    interval: tuple[float, float] | None = None
    status: SpeedStatus
    cases: Ordinal
    threshold: Amount
    same_code: bool = False
    runner: str
    zoo: str | None = None
    verdict: Verdict = Verdict.PASS
    accepted: bool = False
    rest: float | None = None
    lowest_rest: float | None = None

    @property
    def id(self) -> str:
        """What an acceptance calls it. No row has this id, which lacks a batch size."""
        return zoo_id(self.zoo, "overall") if self.zoo else "overall"

    @property
    def is_judged(self) -> bool:
        """Whether it has enough cases to count towards the verdict."""
        return self.cases >= self.LEAST_CASES


@record
class RunnerResult:
    """The verdict of one kind of runner alone. `run_ids` is empty if it did not report.

    Where it has several zoos, `worse_zoos` are those whose own cases are not green as a whole.
    """

    name: str
    verdict: Verdict
    run_ids: tuple[str, ...] = ()
    overall: Overall | None = None
    worse_zoos: tuple[Overall, ...] = ()


@record
class Regression:
    """How slow or wrong one row, or the suite as a whole, was when it was accepted.

    `change` is the low end of its interval if it was slower; `errors` are set if it was wrong.
    `costs`, `budgets` and `metrics` are those past their limits; `breaks` what callers must follow.
    `rest` is the suite's `lowest_rest`.
    """

    id: str
    runner: str
    change: Annotated[float, Field(ge=-1)] | None = None
    rest: Annotated[float, Field(ge=-1)] | None = None
    errors: tuple[OutputError, ...] = ()
    costs: tuple[CostChange, ...] = ()
    budgets: tuple[BudgetResult, ...] = ()
    breaks: tuple[InterfaceChange, ...] = ()
    metrics: tuple[MetricResult, ...] = ()


@record
class Acceptance:
    """A maintainer's decision to merge a pull request with the regressions shown at `commit`.

    `reviewed` has the runner and id of each `review` row that it lets through a strict gate.
    """

    version: int = FORMAT_VERSION
    pull_request: Ordinal
    commit: CommitHash
    author: str
    reason: str
    accepted_at: AwareDatetime
    regressions: tuple[Regression, ...]
    reviewed: tuple[tuple[str, str], ...] = ()


@record
class Pin:
    """Makes the cases of `run` the baseline of its runner: after a refresh, or an acceptance."""

    version: int = FORMAT_VERSION
    run: Run
    acceptances: tuple[Acceptance, ...] = ()


@record
class Report:
    """A verdict, its rows, and the runs that it was reached from.

    `reasons` say why the verdict is what it is, the weightiest first. `problems` are those of
    them that belong to no row, such as a missing shard. `notes` leave the verdict alone.
    `earlier_runs` are previous attempts at the same two commits, whose observations were pooled.
    `overall` is the worst runner's. Only a check has one, and not a shard by itself.
    A reader that does not trust the file keeps `runs` only, and judges them again.
    """

    version: int = FORMAT_VERSION
    verdict: Verdict
    reasons: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    overall: Overall | None = None
    cases: tuple[CaseResult, ...] = ()
    runners: tuple[RunnerResult, ...] = ()
    acceptances: tuple[Acceptance, ...] = ()
    runs: tuple[Run, ...] = ()
    earlier_runs: tuple[Run, ...] = ()

    @property
    def kind(self) -> RunKind:
        return self.runs[0].kind if self.runs else RunKind.CHECK

    @property
    def overalls(self) -> list[Overall]:
        """Those of all runners, and of their worse zoos."""
        found = (each for runner in self.runners for each in (runner.overall, *runner.worse_zoos))
        return list(filter(None, found))

    @property
    def gated(self) -> list[CaseResult | Overall]:
        """All that has a verdict which counts."""
        return [*(row for row in self.cases if row.rules.gate), *self.overalls]
