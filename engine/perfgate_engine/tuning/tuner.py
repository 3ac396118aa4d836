"""Pick the fastest candidate that gives the right result."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from perfgate_engine.errors import UnsupportedError
from perfgate_engine.ir.types import BFLOAT16, FLOAT16
from perfgate_engine.ops.quantise import Quantise
from perfgate_engine.options import Options, Tuning
from perfgate_engine.plan.steps import Step
from perfgate_engine.tuning.cache import Cache
from perfgate_engine.tuning.candidates import Barred, Call, Exhausted, Family

# Relative L2 distance between two correct candidates. They round a result once or twice, and add in
# different orders; these are ten roundings of the type.
TOLERANCES = {FLOAT16: 5e-3, BFLOAT16: 4e-2}
TF32_TOLERANCE = 5e-3
TOLERANCE = 1e-4
QUANTISED_TOLERANCE = 4e-2
"""Where their sums differ in the last places, a few results land one step apart."""

FAILURES = (RuntimeError, MemoryError, ValueError)
"""What compilers, libraries and the driver raise for a candidate that they cannot run."""


class Bench(Protocol):
    """Runs candidates for one step on its real inputs, without touching its real output."""

    def error(self, call: Call) -> float:
        """The distance of its result from that of the first call that ran here."""

    def time_ms(self, call: Call) -> float:
        """The time of one run."""

    def recover(self) -> None:
        """Raise unless the device still works after a candidate failed."""


@dataclass(frozen=True)
class _Choice:
    family: Family
    number: int
    call: Call

    @property
    def name(self) -> str:
        return f"{self.family.name}: {self.family.labels[self.number]}"


class Tuner:
    def __init__(self, options: Options, machine: str) -> None:
        """`machine` names the card and the versions of all libraries."""
        self._options, self._machine = options, machine
        self._results = Cache(options.cache_dir, "tuning")

    def must_search(self, step: Step, families: Sequence[Family]) -> bool:
        return self._searches(families) and self._results.get(self._key(step, families)) is None

    def prepare(self, step: Step, families: Sequence[Family]) -> None:
        """Start compiling what `choose` will need."""
        if not self._searches(families):
            families[0].prepare(1)
        elif self.must_search(step, families):
            for family in families:
                family.prepare(family.quota)

    def build(self, step: Step, families: Sequence[Family]) -> None:
        """Build the candidates that `choose` will time, which need not wait for an idle device."""
        if self.must_search(step, families):
            for family in families:
                list(islice(_built(family, lambda name, error: None), family.quota))

    def choose(
        self, step: Step, families: Sequence[Family], bench: Callable[[], Bench], where: str
    ) -> Call:
        """Families come likeliest first. The last is the plainest, and checks the others."""
        if not self._searches(families):
            return self._first(step, families)
        key = self._key(step, families)
        if stored := self._results.get(key):
            if call := _recall(families, stored):
                return call
            self._results.forget(key)
        self._options.before_timing()
        best = self._search(step, families, bench(), where)
        settled = self._results.settle(key, best.name.encode())
        return (
            best.call if settled == best.name.encode() else _recall(families, settled) or best.call
        )

    def _searches(self, families: Sequence[Family]) -> bool:
        variants = sum(len(family.labels) for family in families)
        return self._options.tuning is not Tuning.OFF and variants > 1

    def _key(self, step: Step, families: Sequence[Family]) -> str:
        described = (f"{f.name} {f.quota} {list(f.labels)}\n{f.code}" for f in families)
        return "\n".join([self._machine, step.problem, *described])

    def _first(self, step: Step, families: Sequence[Family]) -> Call:
        refusals: list[str] = []
        for family in families:
            for choice in _built(family, lambda name, error: refusals.append(_cause(error))):
                return choice.call
        raise _nothing_runs(step, refusals)

    def _search(self, step: Step, families: Sequence[Family], bench: Bench, where: str) -> _Choice:
        self._tell(f"tuning {where}: {step.summary.description}")
        tolerance = _tolerance(step)
        refusals: list[str] = []

        def skip(name: str, error: Exception) -> None:
            bench.recover()
            refusals.append(_cause(error))
            self._tell(f"  {name}: skipped, {refusals[-1]}")

        timed: list[tuple[float, _Choice]] = []
        for family in reversed(families):
            enough = len(timed) + family.quota
            for choice in _built(family, skip):
                try:
                    if not (error := bench.error(choice.call)) <= tolerance:
                        raise ValueError(f"its result is off by {error:.2g}")
                    timed.append((bench.time_ms(choice.call), choice))
                except FAILURES as failure:
                    skip(choice.name, failure)
                    continue
                self._tell(f"  {choice.name}: {_speed(step, timed[-1][0])} {choice.call.detail}")
                if len(timed) == enough:
                    break
        if not timed:
            raise _nothing_runs(step, refusals)
        ms, best = min(timed, key=lambda entry: entry[0])
        self._tell(f"  chose {best.name}: {_speed(step, ms)}")
        return best

    def _tell(self, line: str) -> None:
        if self._options.on_tuning:
            self._options.on_tuning(line.rstrip())


def _tolerance(step: Step) -> float:
    if any(isinstance(node.op, Quantise) for node in step.body.nodes):
        return QUANTISED_TOLERANCE
    # A library rounds the sums to its operands' type, whatever becomes of them.
    rounded = [*(y.dtype for y in step.outputs), step.operand_dtype]
    return max(
        TF32_TOLERANCE * step.tf32,
        *(TOLERANCES.get(x, TOLERANCE) for x in rounded if x is not None),
    )


def _built(family: Family, refused: Callable[[str, Exception], None]) -> Iterator[_Choice]:
    for number, label in enumerate(family.labels):
        try:
            call = family.call(number)
        except Barred:
            continue
        except Exhausted as end:
            if not number:
                refused(family.name, end)
            return
        except FAILURES as error:
            refused(f"{family.name}: {label}", error)
        else:
            yield _Choice(family, number, call)


def _recall(families: Sequence[Family], name: bytes) -> Call | None:
    for family in families:
        for number, label in enumerate(family.labels):
            if f"{family.name}: {label}".encode() == name:
                with contextlib.suppress(Barred, Exhausted, *FAILURES):
                    return family.call(number)
    return None


def _speed(step: Step, ms: float) -> str:
    summary = step.summary
    rates = f"{summary.bytes_moved / ms / 1e6:.0f} GB/s"
    if step.anchor:
        rates = f"{summary.flops / ms / 1e9:.1f} TFLOP/s, {rates}"
    return f"{ms * 1e3:.1f} us, {rates}"


def _cause(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:200]


def _nothing_runs(step: Step, refusals: Sequence[str]) -> UnsupportedError:
    causes = "; ".join(list(dict.fromkeys(refusals))[:3])
    nodes = ", ".join(map(repr, step.origins))
    return UnsupportedError(f"no GPU kernel runs {step.summary.description} of {nodes}: {causes}")
