"""Makes the old results the base of the new ones."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from perfgate.errors import UsageError
from perfgate.records import CaseRun, Environment, Revision, Run, SideRun
from perfgate.results.reading import Results
from perfgate.zoo.backends import is_timed_from_outside

_UNKNOWN = "unknown"


def join_results(old: Results, new: Results, threshold: float | None = None) -> Run:
    """A run of both files' cases, joined by id. `threshold` replaces the one that they carry."""
    _check_skipped(old, new)
    _check_skipped(new, old)
    bases = {case.id: _as_side(case, threshold) for case in old.cases}
    heads = {case.id: _as_side(case, threshold) for case in new.cases}
    either = {case.id: case for case in (*new.cases, *old.cases)}
    cases = [_join(case, bases.get(case.id), heads.get(case.id)) for case in either.values()]
    run = new.run
    return Run(
        id=uuid.uuid4().hex,
        started_at=datetime.now(UTC),
        compared=(old.name, new.name),
        head=run.head if run else Revision(),
        base=old.run.head if old.run else Revision(),
        runner=run.runner if run else _UNKNOWN,
        target=run.target if run else _UNKNOWN,
        environment=run.environment if run else Environment(),
        total_cases=len(cases),
        notes=(*old.notes, *new.notes, *_caveats(cases), *old.gaps),
        cases=tuple(cases),
    )


def _check_skipped(results: Results, other: Results) -> None:
    """A row that lost its cells looks like a title, but for naming a model of the other file."""
    missing = {case.id for case in other.cases} - {case.id for case in results.cases}
    models = {case.model for case in other.cases if case.id in missing}
    for number, text in sorted(results.skipped.items()):
        if models & {text, text.split()[0].rstrip(":")}:
            fix = "write it as MODEL,BATCH, if the model failed, or else remove it"
            raise UsageError(f"{results.name}:{number}: this may be a title or a row; {fix}")


def _as_side(case: CaseRun, threshold: float | None) -> SideRun:
    side = case.head
    assert side is not None, "results are read as heads"
    return replace(side, rules=replace(side.rules, threshold=threshold or side.rules.threshold))


def _join(case: CaseRun, base: SideRun | None, head: SideRun | None) -> CaseRun:
    if base and head and not head.accuracy:
        # Neither a table nor a baseline has outputs, and that is no loosening of the rules.
        base, head = (replace(s, rules=replace(s.rules, accuracy=False)) for s in (base, head))
    if base and head and any(map(is_timed_from_outside, (base.backend, head.backend))):
        # A table does not say what ran it, or with how many threads.
        base = replace(base, backend=head.backend, threads=head.threads)
    return replace(case, base=base, head=head)


def _caveats(cases: Sequence[CaseRun]) -> Iterator[str]:
    counts = {
        min(len(case.base.observations), len(case.head.observations))
        for case in cases
        if case.base and case.head
    }
    if 1 in counts:
        yield (
            "With one measurement of each side, only the threshold can be applied: "
            "no interval stands behind such a row, and noise alone may have moved it."
        )
    if max(counts, default=0) > 1:
        yield (
            "The two files were not measured in pairs. An interval covers the spread inside each, "
            "and not what changed on the machine between them."
        )
