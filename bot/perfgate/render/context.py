"""What ran on what, and the command that runs it again."""

import shlex
from collections.abc import Sequence
from datetime import timedelta

from perfgate.grouping import names_by
from perfgate.records import CaseResult, HostStep, Overall, Report, Revision, Run, RunKind, Verdict
from perfgate.records.row_ids import cases_by_row
from perfgate.render import figures
from perfgate.render.escape import cell, code

_COMMANDS = {
    RunKind.CHECK: ["check"],
    RunKind.SWEEP: ["sweep"],
    RunKind.BASELINE: ["baseline", "refresh"],
}


def reproductions(rows: Sequence[CaseResult], runs: Sequence[Run]) -> list[str]:
    """The command for each red one of a runner's rows."""
    sources = cases_by_row(runs)
    red = (sources[row.id] for row in rows if row.verdict is Verdict.FAIL)
    return [_reproduction(run, ["--model", case.id]) for run, case in red]


def suite_reproductions(overalls: Sequence[Overall], runs: Sequence[Run]) -> list[str]:
    """The command for each of a runner's selections that is part of a red suite."""
    zoos = {each.zoo for each in overalls if each.verdict is Verdict.FAIL}
    return [_reproduction(run, _selection(run)) for run in runs if zoos & {None, run.zoo}]


def _selection(run: Run) -> list[str]:
    suite = ["--suite", run.suite] if run.suite else []
    return [*suite, *(word for pattern in run.patterns for word in ("--model", pattern))]


def _reproduction(run: Run, selection: Sequence[str]) -> str:
    if run.compared:
        return shlex.join(["perfgate", "compare", *run.compared])
    words = ["perfgate", *_COMMANDS[run.kind], *selection, "--target", run.target]
    if run.zoo != "models.yaml":
        words += ["--zoo", run.zoo]
    if run.base and run.base.commit:
        words += ["--base", run.base.commit[:12]]
    if run.kind is RunKind.CHECK and run.head.commit and not run.head.dirty:
        words += ["--head", run.head.commit[:12]]
    return shlex.join(words)


def reproducer_command(row: CaseResult, report: Report) -> str | None:
    """The command that runs the part of a wrong model that holds its fault."""
    fault = row.accuracy.cause and row.accuracy.cause.fault
    if not (fault and fault.reproducer):
        return None
    ids = next(runner.run_ids for runner in report.runners if runner.name == row.runner)
    target = next(run.target for run in report.runs if run.id in ids)
    words = ["perfgate", "verify", "reproducer", "--zoo", fault.reproducer, "--target", target]
    return shlex.join(words)


def stored_ages(report: Report) -> list[tuple[str, str]]:
    """The commit and age of each stored run that was compared with, the oldest first."""
    oldest: dict[str | None, timedelta] = {}
    for run in report.runs:
        for stored in (case.stored for case in run.cases if case.stored):
            elapsed = run.started_at - stored.measured_at
            oldest[stored.commit] = max(elapsed, oldest.get(stored.commit, elapsed))
    ordered = sorted(oldest.items(), key=lambda item: -item[1])
    return [(figures.short_commit(commit), figures.age(elapsed)) for commit, elapsed in ordered]


def new_side(report: Report) -> str:
    """Where the new rates come from, for a column's heading."""
    if not report.runs:
        return ""
    run = report.runs[-1]
    return (
        _file_or_commit(run.compared[1], run.head) if run.compared else figures.revision(run.head)
    )


def old_side(report: Report) -> str:
    """Where the old rates come from, for a column's heading."""
    if report.runs and (run := report.runs[-1]).compared:
        return _file_or_commit(run.compared[0], run.base)
    base = next((run.base for run in report.runs if run.base), None)
    rated = [row.speed for row in report.cases if row.speed.rate_base is not None]
    commits = {
        speed.stored.commit if speed.stored else base.commit if base else None for speed in rated
    }
    if len(commits) == 1 and None not in commits:
        return figures.short_commit(commits.pop())
    return figures.revision(base) if base else "baseline"


def places(run: Run) -> list[str]:
    """What the cases ran on, besides what the runner's name says: the target, or named devices."""
    found = [case.head.device or run.target for case in run.cases if case.head] or [run.target]
    return [each for each in dict.fromkeys(found) if each == run.target or each != run.runner]


def environment_facts(runs: Sequence[Run]) -> dict[str, list[str]]:
    """Each fact's distinct values over a runner's shards."""
    facts = (fact for run in runs for fact in _facts(run).items())
    return names_by((label, value) for label, values in facts for value in values if value)


def host_steps(report: Report) -> dict[str, list[HostStep]]:
    """For each case whose plan leaves the device, those steps, the slowest first."""
    return {
        case.id: sorted(steps, key=lambda step: -(step.ms or 0))
        for run in report.runs
        for case in run.cases
        if case.head and case.head.plan and (steps := case.head.plan.host_steps)
    }


def _file_or_commit(file: str, revision: Revision | None) -> str:
    return figures.revision(revision) if revision and revision.commit else cell(code(file))


def _facts(run: Run) -> dict[str, Sequence[str | None]]:
    machine = run.environment
    clocks = machine.clocks_mhz
    return {
        "Device": [machine.device],
        "Driver": [machine.driver],
        "Clock": [f"{clocks[0]} to {clocks[1]} MHz" if clocks else None],
        "Throttling": machine.throttling,
        "Other processes": machine.other_processes,
        "System": [machine.system],
        "Python": [machine.python],
        "Libraries": [f"{library.name} {library.version}" for library in machine.libraries],
        "Time": [None if run.duration_s is None else f"{run.duration_s:.0f} s"],
    }
