"""Reads a file of results: a report, a stored run or MIGraphX's `results.csv`."""

import codecs
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.files import read_at_most
from perfgate.judge import head_observations, rules_of
from perfgate.judge.merge import breakdowns, gaps, merge
from perfgate.records import (
    MAX_LATENCY_MS,
    MIN_LATENCY_MS,
    CaseRun,
    Failure,
    Observation,
    Pin,
    Report,
    Run,
    SideRun,
    from_json,
)
from perfgate.results.table import read_table
from perfgate.text import decode
from perfgate.zoo import Case, CommandSpec, Entry, Precision

MAX_FILE_BYTES = 256 * 1024**2
MAX_TABLE_BYTES = 4 * 1024**2

# A table has no column for the precision. MIGraphX's names carry it, as in resnet50_fp16.
_NAMED_PRECISION = re.compile(rf"(?<![a-z0-9])({'|'.join(Precision)})(?![a-z0-9])")
_TABLE_BACKEND = CommandSpec(command=("migraphx-driver",))


@dataclass(frozen=True, kw_only=True)
class Results:
    """What one file measured: `cases` have a head only, with all its observations.

    `run` is None for a table. `gaps` are sentences about what the measuring left undone.
    A table has `notes` on how it was read, and the first cell of each line that was `skipped`.
    """

    name: str
    cases: tuple[CaseRun, ...]
    run: Run | None = None
    gaps: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    skipped: Mapping[int, str] = field(default_factory=dict)


def read_results(path: Path) -> Results:
    """A folder stands for the report in it. Raises UsageError for a file that cannot be used."""
    file, data = _read(path)
    if data.lstrip().startswith(b"{"):
        return _from_runs(_runs_in(data, str(file)), str(path))
    if len(data) > MAX_TABLE_BYTES:
        raise UsageError(f"{file} is over the limit of {MAX_TABLE_BYTES >> 20} MiB for a table")
    table = read_table(_table_text(data, file), str(file))
    return Results(
        name=str(path),
        cases=tuple(_table_case(*key, times_ms) for key, times_ms in table.times_ms.items()),
        notes=(f"{path} was read {table.reading}.",),
        skipped=table.skipped,
    )


def read_report(path: Path) -> Report:
    """A folder stands for the report in it."""
    file, data = _read(path)
    return from_json(Report, data, str(file))


def _read(path: Path) -> tuple[Path, bytes]:
    file = path / "report.json" if path.is_dir() else path
    if (data := read_at_most(file, MAX_FILE_BYTES)) is None:
        raise UsageError(f"{file} is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    return file, data.removeprefix(codecs.BOM_UTF8)


def _runs_in(data: bytes, origin: str) -> tuple[Run, ...]:
    keys = {}
    with suppress(ValueError, RecursionError):  # `from_json` says what is wrong
        keys = json.loads(data)
    if "verdict" in keys:
        return from_json(Report, data, origin).runs
    return (from_json(Pin, data, origin).run if "run" in keys else from_json(Run, data, origin),)


def _from_runs(runs: tuple[Run, ...], name: str) -> Results:
    runners = merge(runs)
    if not runners:
        raise UsageError(f"{name} holds no measurements; give the report of a finished run")
    if len(runners) > 1:
        names = ", ".join(each.name for each in runners)
        raise UsageError(f"{name} holds several runners ({names}); give the report of one")
    (found,) = runners
    run = found.newest
    return Results(
        name=name,
        cases=tuple(_head_alone(case, case.head, run) for case in found.cases if case.head),
        run=run,
        gaps=tuple(f"{name}: {gap}" for gap in (*breakdowns(found), *gaps(found, {}))),
    )


def _head_alone(case: CaseRun, head: SideRun, run: Run) -> CaseRun:
    head = replace(
        head,
        observations=tuple(head_observations(case)),
        device=head.device or run.environment.device or None,
        # Each file measured the model that it had, however that was kept.
        model_origin=None,
    )
    return CaseRun(
        id=case.id, model=case.model, batch=case.batch, precision=case.precision, head=head
    )


def _table_text(data: bytes, file: Path) -> str:
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := decode(data)):
            return text
    raise UsageError(f"{file} is not Unicode text; save it as CSV UTF-8")


def _table_case(model: str, batch: int, times_ms: Sequence[float | None]) -> CaseRun:
    named = _NAMED_PRECISION.search(model.lower())
    entry = Entry(name=model, backend=_TABLE_BACKEND, accuracy=False)
    case = Case(entry, batch, Precision(named[1]) if named else Precision.FP32)
    side = SideRun(backend=_TABLE_BACKEND.name, rules=rules_of(case))
    given = [ms for ms in times_ms if ms is not None]
    if len(given) < len(times_ms):
        side = replace(side, failure=Failure(cause="the file has no time for this model"))
    elif odd := [ms for ms in given if not MIN_LATENCY_MS <= ms <= MAX_LATENCY_MS]:
        cause = f"the file's time is {odd[0]:g} ms; it must be a number above 0"
        side = replace(side, failure=Failure(cause=cause))
    else:
        side = replace(side, observations=tuple(Observation(latencies_ms=(ms,)) for ms in given))
    return CaseRun(id=case.id, model=model, batch=batch, precision=case.precision, head=side)
