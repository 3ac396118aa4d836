"""How head differs from its base in use, and what a difference must be to prove a change."""

from collections.abc import Callable
from dataclasses import dataclass

ROUNDING = 1e-4
"""Reordering float32 arithmetic moves these networks by 1e-6 to 1e-5."""
LOSSY = 0.1
"""Per-channel int8 weights stay under this, and a harmless change must."""
CPU_TIME_NOISE = 1.25
"""Equal code, timed in two processes on a shared machine, rarely differs by more."""


@dataclass(frozen=True, kw_only=True)
class Difference:
    """`error` is relative to how much the base's output varies from one input to the next.

    `time`, `load_time`, `memory` and the `size` of the model are head's over the base's.
    """

    crash: str | None = None
    error: float = 0.0
    is_finite: bool = True
    follows_inputs: bool = True
    lost_outputs: bool = False
    time: float = 1.0
    load_time: float = 1.0
    memory: float = 1.0
    size: float = 1.0

    @property
    def moved(self) -> bool:
        return self.error > ROUNDING

    @property
    def is_faulty_at_any_speed(self) -> bool:
        return self.moved or self.lost_outputs or self.crash is not None


@dataclass(frozen=True)
class Symptom:
    name: str
    shows: Callable[[Difference], bool]


def crashes(saying: str) -> Symptom:
    """The words keep an edit that has merely gone stale from passing as the crash."""
    return Symptom(f"a crash that says {saying!r}", lambda d: saying in (d.crash or ""))


def _harmless(name: str, error: float) -> Symptom:
    def shows(d: Difference) -> bool:
        is_whole = d.crash is None and d.is_finite and not d.lost_outputs
        return is_whole and d.error <= error and d.time < CPU_TIME_NOISE

    return Symptom(name, shows)


WRONG = Symptom("wrong outputs", lambda d: d.error > LOSSY)
INEXACT = Symptom("outputs five times past rounding", lambda d: d.error > 5 * ROUNDING)
NOT_FINITE = Symptom("NaN or infinities", lambda d: not d.is_finite)
CONSTANT = Symptom("outputs that ignore the inputs", lambda d: not d.follows_inputs)
LOST_OUTPUT = Symptom("a lost output", lambda d: d.lost_outputs)
SLOW = Symptom("calls that take 1.5 times as long", lambda d: d.time > 1.5)
SLIGHTLY_SLOW = Symptom("calls that take 1.5% to 3% longer", lambda d: 1.015 < d.time < 1.03)
SLOW_LOAD = Symptom("loading that takes 3 times as long", lambda d: d.load_time > 3)
MEMORY = Symptom("3 times the memory", lambda d: d.memory > 3)
LARGE = Symptom("a model of 1.5 times the bytes", lambda d: d.size > 1.5)

SAME = _harmless("the same outputs, no slower", ROUNDING)
CLOSE = _harmless("close outputs, no slower", LOSSY)
