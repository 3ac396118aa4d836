"""What a case costs besides the time of a typical run."""

from enum import StrEnum

from perfgate.records.fields import Amount, Count, record


class Cost(StrEnum):
    """Named as in the zoo's `thresholds`. Compile time is in seconds, other times in milliseconds.

    The costs of a soak compare an instance of head with itself when it was younger.
    """

    COMPILE_TIME = "compile_time"
    PEAK_MEMORY = "peak_memory"
    STEPS = "steps"
    P99 = "p99"
    WHOLE_CALL = "whole_call"
    SOAK_MEMORY = "soak_memory"
    SOAK_TIME = "soak_time"


@record
class CostLimit:
    """The share by which a cost may grow (0.2 is 20%)."""

    cost: Cost
    growth: Amount


@record
class Usage:
    """The costs of one instance. Each is None where that instance could not show it."""

    compile_s: Amount | None = None
    peak_bytes: Count | None = None
    p99_ms: Amount | None = None
    call_ms: Amount | None = None


@record
class Soak:
    """One instance over many `calls`: its least memory in each stretch, and a call's time."""

    calls: Count
    held_bytes: tuple[Count, ...]
    fresh_ms: Amount
    aged_ms: Amount


class CostStatus(StrEnum):
    MOVED = "moved"  # only informs
    UNDECIDED = "undecided"  # looks past its limit, on too few instances
    EXCEEDED = "exceeded"


@record
class CostChange:
    """A cost that differs between the sides. `limit` is the growth that is allowed."""

    cost: Cost
    status: CostStatus
    base: Amount
    head: Amount
    limit: Amount | None = None
