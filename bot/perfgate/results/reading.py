"""Reads a file of results: a report, a stored run or MIGraphX's `results.csv`."""

import codecs
import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from perfgate.errors import UsageError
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
from perfgate.results.table import TableRow, read_table
from perfgate.zoo import Case, CommandBackend, Entry, Precision
from perfgate.zoo.encoding import decode

MAX_FILE_BYTES = 256 * 1024**2
MAX_TABLE_BYTES = 4 * 1024**2

# A table has no column for the precision. MIGraphX's names carry it, as in resnet50_fp16.
_NAMED_PRECISION = re.compile(rf"(?<![a-z0-9])({'|'.join(Precision)})(?![a-z0-9])")
_TABLE_BACKEND = CommandBackend(command=("migraphx-driver",))


@dataclass(frozen=True, kw_only=True)
class Results:
    """What one file measured: `cases` have a head only, with all its observations.

    `run` is None for a table. `gaps` are sentences about what the measuring left undone.
    """

    name: str
    cases: tuple[CaseRun, ...]
    run: Run | None = None
    gaps: tuple[str, ...] = ()


def read_results(path: Path) -> Results:
    """A folder stands for the report in it. Raises UsageError for a file that cannot be used."""
    file, data = _read(path)
    if data.lstrip().startswith(b"{"):
        return _from_runs(_runs_in(data, str(file)), str(path))
    if len(data) > MAX_TABLE_BYTES:
        raise UsageError(f"{file} is over the limit of {MAX_TABLE_BYTES >> 20} MiB for a table")
    rows = read_table(_table_text(data, file), str(file))
    return Results(name=str(path), cases=tuple(map(_table_case, rows)))


def read_report(path: Path) -> Report:
    """A folder stands for the report in it."""
    file, data = _read(path)
    return from_json(Report, data, str(file))


def _read(path: Path) -> tuple[Path, bytes]:
    file = path / "report.json" if path.is_dir() else path
    try:
        # A pipe has no size, so what is read counts too.
        is_too_large = file.stat().st_size > MAX_FILE_BYTES
        with file.open("rb") as stream:
            data = b"" if is_too_large else stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}; check the path") from None
    if is_too_large or len(data) > MAX_FILE_BYTES:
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
        gaps=tuple(f"{name}: {gap}" for gap in (*breakdowns(found), *gaps(found, None))),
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
    try:
        text = decode(data)
    except UnicodeDecodeError:
        # What Excel writes on Windows, unless it is asked for UTF-8.
        text = data.decode("cp1252", errors="replace")
    if "\0" in text:
        raise UsageError(f"{file} is not text; save it as CSV")
    return text


def _table_case(row: TableRow) -> CaseRun:
    named = _NAMED_PRECISION.search(row.model.lower())
    entry = Entry(name=row.model, backend=_TABLE_BACKEND, accuracy=False)
    case = Case(entry, row.batch, Precision(named[1]) if named else Precision.FP32)
    side = SideRun(backend="command", rules=rules_of(case))
    if row.time_ms is None:
        side = replace(side, failure=Failure(cause="the file has no time for this model"))
    elif not MIN_LATENCY_MS <= row.time_ms <= MAX_LATENCY_MS:
        cause = f"the file's time is {row.time_ms:g} ms; it must be a number above 0"
        side = replace(side, failure=Failure(cause=cause))
    else:
        side = replace(side, observations=(Observation(latencies_ms=(row.time_ms,)),))
    return CaseRun(
        id=case.id, model=row.model, batch=row.batch, precision=case.precision, head=side
    )
