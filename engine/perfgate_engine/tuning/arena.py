"""Choose where the arena starts, for plans whose speed depends on that.

A large card's L2 cache has two halves, and a hash of the physical address gives each 4 KiB to one
of them. A chain of tiny steps keeps to a few such granules, and waits longer at every step if they
lie in the far half. On an H200, DLRM at batch 1 took 39.3 to 40.5 us by that luck. The driver
hands out memory in a fixed order, so the same side of a comparison can lose time after time.
"""

from collections.abc import Callable, Mapping

from perfgate_engine.options import Options, Tuning
from perfgate_engine.plan.steps import Plan

GRANULE_BYTES = 4096
SHIFTS = range(0, 8 * GRANULE_BYTES, GRANULE_BYTES)
"""In that measurement, any six granules in a row held one of the best starts."""

TINY_BYTES = 4 * GRANULE_BYTES
"""A larger result lies in both halves wherever it starts."""
MIN_STEPS = 8
"""Fewer take no longer than the host needs to launch them."""
ROUNDS = 3


def shifts_to_try(plan: Plan, options: Options) -> range:
    """Byte offsets for the arena: several if most steps are tiny, and otherwise only 0."""
    tiny = sum(step.output.nbytes <= TINY_BYTES for step in plan.steps)
    may_time = options.tuning is not Tuning.OFF and not any(step.on_host for step in plan.steps)
    return SHIFTS if may_time and tiny >= max(MIN_STEPS, len(plan.steps) / 2) else SHIFTS[:1]


def fastest_shift(timers: Mapping[int, Callable[[], float]]) -> int:
    """They take turns and each one's best time counts, since another process may use the card."""
    times = [(time_ms(), shift) for _ in range(ROUNDS) for shift, time_ms in timers.items()]
    return min(times)[1]
