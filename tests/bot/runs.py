"""Small records for tests, built from the one or two facts that a test cares about."""

import itertools
from datetime import UTC, datetime, timedelta
from typing import Any

from perfgate.judge import accept, judge_runs
from perfgate.records import (
    Acceptance,
    AccuracyCheck,
    CaseRun,
    Environment,
    Library,
    Observation,
    OutputError,
    Pair,
    Revision,
    Rules,
    Run,
    SideRun,
)

BASE = "ba5e" * 10
HEAD = "4ead" * 10
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
RULES = Rules(threshold=0.03, l2=1e-4, worst=5e-4)
MACHINE = Environment(
    device="NVIDIA H200", driver="580.65", libraries=(Library(name="cudnn", version="9.19"),)
)
_WOBBLE = (0, 1, -1, 0.5, -0.5)
_serial = itertools.count()


def observed(*latencies_ms: float) -> tuple[Observation, ...]:
    """One single-burst observation for each latency."""
    return tuple(Observation(latencies_ms=(latency,)) for latency in latencies_ms)


def pairs(
    change: float = 0.0, *, count: int = 8, noise: float = 0.001, base_ms: float = 1.0
) -> tuple[Pair, ...]:
    """Pairs whose rates differ by `change`, give or take `noise`."""
    changes = (change + noise * _WOBBLE[index % len(_WOBBLE)] for index in range(count))
    return tuple(
        Pair(base=observed(base_ms)[0], head=observed(base_ms / (1 + each))[0]) for each in changes
    )


def checked(
    l2: float = 1e-6, *, shift: float = 0.5, inputs: str = "seed 0"
) -> tuple[AccuracyCheck, ...]:
    """The accuracy check of a model with one output, `y`."""
    return (
        AccuracyCheck(
            inputs=inputs,
            errors=(OutputError(name="y", l2=l2, worst=l2),),
            reference_shift=(OutputError(name="y", l2=shift, worst=shift),),
        ),
    )


def side(**fields: Any) -> SideRun:
    return SideRun(**{"backend": "engine", "rules": RULES, "accuracy": checked(), **fields})


def case(model: str = "net", change: float = 0.0, **fields: Any) -> CaseRun:
    """A measured case. One with a missing or broken side has no pairs, unless they are given."""
    fields = {"base": side(), "head": side(), "batch": 1, "precision": "fp32", **fields}
    sound = all(each and not each.failure for each in (fields["base"], fields["head"]))
    fields.setdefault("pairs", pairs(change) if sound else ())
    return CaseRun(id=f"{model}-b{fields['batch']}-{fields['precision']}", model=model, **fields)


def suite(change: float = 0.0, count: int = 6, **fields: Any) -> list[CaseRun]:
    """Cases of as many models, which all moved alike."""
    return [case(f"m{number}", change, **fields) for number in range(count)]


def run(*cases: CaseRun, minutes: float = 0, **fields: Any) -> Run:
    """A run that started `minutes` after noon."""
    defaults = {
        "id": f"run{next(_serial):06}",
        "started_at": NOON + timedelta(minutes=minutes),
        "head": Revision(commit=HEAD),
        "base": Revision(commit=BASE),
        "runner": "NVIDIA H200",
        "target": "cuda",
        "environment": MACHINE,
        "total_cases": len(cases),
    }
    return Run(**{**defaults, **fields}, cases=cases)


def acceptance_of(*cases: CaseRun) -> Acceptance:
    """The acceptance of a report that shows these cases."""
    report = judge_runs([run(*cases)])
    return accept(report, pull_request=7, commit=HEAD, author="ada", reason="exact GELU", at=NOON)
