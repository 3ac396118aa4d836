"""How good a model is at its task: the zoo's limits, the sides' values, and the result."""

from enum import StrEnum

from perfgate.records.fields import Amount, Count, record


@record
class MetricRule:
    """`max_drop` is a share of the base's value. `definition` is a digest of what is measured."""

    name: str
    definition: str = ""
    lower_is_better: bool = False
    min: float | None = None
    max: float | None = None
    max_drop: Amount | None = None


@record
class MetricValue:
    """One side's `value`, or the `problem` that kept it from having one.

    Two values are comparable if they have the same `basis`: a digest of the data and the method.
    With `may_be_edited`, its command could read files that the change edits beside the model.
    """

    name: str
    value: float | None = None
    problem: str | None = None
    rows: Count = 0
    basis: str = ""
    may_be_edited: bool = False


@record
class MetricPairing:
    """Both sides' scores, row by row. `interval` is the 95% interval of head's value less base's.

    `worse` and `better` count rows, and `worst_rows` has the places of those that lost the most.
    """

    name: str
    interval: tuple[float, float]
    worse: Count = 0
    better: Count = 0
    worst_rows: tuple[Count, ...] = ()


class MetricStatus(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    ERROR = "error"


@record
class MetricResult:
    """`rows_needed` is set where the dataset is too small to tell `max_drop` from chance."""

    name: str
    base: float | None = None
    head: float | None = None
    status: MetricStatus
    reason: str | None = None
    rule: MetricRule
    rows: Count = 0
    rows_needed: Count | None = None
    pairing: MetricPairing | None = None
