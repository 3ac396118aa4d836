"""What a model may take at most, whatever the base takes."""

from enum import StrEnum

from perfgate.records.fields import Amount, record


class Budgeted(StrEnum):
    """Named as in the zoo's `budgets`. Times are in milliseconds, and the others in bytes."""

    P50 = "p50"
    P99 = "p99"
    SIZE = "size"
    PEAK_MEMORY = "peak_memory"


@record
class Budget:
    name: Budgeted
    limit: Amount


class BudgetStatus(StrEnum):
    WITHIN = "within"
    OVER = "over"
    ALREADY_OVER = "already_over"  # the base is over too, and head is no worse
    UNMEASURED = "unmeasured"


@record
class BudgetResult:
    """A side's figure is None where it was not measured."""

    name: Budgeted
    status: BudgetStatus
    limit: Amount
    base: Amount | None = None
    head: Amount | None = None
