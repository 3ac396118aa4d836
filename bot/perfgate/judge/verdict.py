"""Runs in, report out: the one function that reaches a verdict."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from perfgate.judge.acceptance import covered_rows
from perfgate.judge.merge import RunnerResults, breakdowns, distinct, gaps, merge
from perfgate.judge.notes import notes_on, shard_notes
from perfgate.judge.overall import explain_overall, judge_overall, worst_overall
from perfgate.judge.rows import explain_row, has_run, judge_row, severity
from perfgate.judge.rules import governing_rules, rules_of
from perfgate.judge.variants import with_standings
from perfgate.records import (
    Acceptance,
    CaseResult,
    Overall,
    Report,
    Rules,
    Run,
    RunnerResult,
    Verdict,
)
from perfgate.records.row_ids import cases_by_row
from perfgate.zoo import Zoo
from perfgate.zoo.cases import expand_cases


def judge_runs(
    runs: Sequence[Run],
    *,
    trusted: Mapping[str, Zoo] | None = None,
    runners: Sequence[str] = (),
    acceptances: Sequence[Acceptance] = (),
    problems: Sequence[str] = (),
    partial: bool = False,
) -> Report:
    """Merge shards and runners, pool repeated attempts, and judge every case.

    `trusted` has the base's zoos by path, read by the caller. Their rules replace those in the
    runs, and their cases must all be there. `runners` must each have reported. Each of `problems`
    is a sentence about something that went wrong outside the runs, and fails the verdict. With
    `partial`, one shard is judged by itself, and the others are not missed.
    """
    merged = merge(runs)
    zoos = _governing_zoos(runs, trusted or {})
    rules = _trusted_rules(runs, zoos)
    reported = {run.runner for run in runs}
    absent = [name for name in dict.fromkeys(runners) if name not in reported]
    found = [*problems, *(f"Runner {name} did not report." for name in absent)]
    if not runs and not found:
        found.append("No runner reported.")
    rows: list[CaseResult] = []
    overalls: list[Overall] = []
    outcomes = [RunnerResult(name=name, verdict=Verdict.FAIL) for name in absent]
    for results in merged:
        own_rows = with_standings(_judge_runner(results, rules), results.cases)
        own_rows = _apply_acceptances(own_rows, acceptances)
        own_problems = _runner_problems(results, own_rows, zoos, partial=partial)
        is_whole = not (partial and results.newest.shard.count > 1)
        own_overalls = judge_overall(results, own_rows, acceptances) if is_whole else []
        outcomes.append(
            RunnerResult(
                name=results.name,
                verdict=_verdict(own_rows, own_problems, own_overalls),
                run_ids=tuple(run.id for run in results.runs),
                overall=next(iter(own_overalls), None),
                worse_zoos=tuple(own_overalls[1:]),
            )
        )
        rows += own_rows
        overalls += own_overalls
        found += own_problems
    return Report(
        verdict=_verdict(rows, found, overalls),
        reasons=(*found, *_reasons(rows, overalls, name_runner=len(merged) > 1)),
        problems=tuple(found),
        notes=(*shard_notes(runs if partial else ()), *notes_on(merged, rules)),
        overall=worst_overall(overalls),
        cases=tuple(rows),
        runners=tuple(outcomes),
        acceptances=_used_acceptances([*rows, *overalls], acceptances),
        runs=tuple(distinct(run for results in merged for run in results.runs)),
        earlier_runs=tuple(distinct(run for results in merged for run in results.pooled)),
    )


def _governing_zoos(runs: Sequence[Run], trusted: Mapping[str, Zoo]) -> Mapping[str, Zoo]:
    """A change that has another zoo measured in place of the only trusted one is held to that."""
    if len(trusted) == 1 and not any(run.zoo in trusted for run in runs):
        return dict.fromkeys((run.zoo for run in runs), *trusted.values())
    return trusted


def _trusted_rules(runs: Sequence[Run], zoos: Mapping[str, Zoo]) -> dict[str, Rules]:
    """By row id."""
    cases = {
        (path, case.id): case
        for path, zoo in zoos.items()
        for entry in zoo.models
        for case in expand_cases(entry)
    }
    return {
        row_id: rules_of(known)
        for row_id, (run, case) in cases_by_row(runs).items()
        if (known := cases.get((run.zoo, case.id)) or cases.get((run.zoo, case.renamed_from or "")))
    }


def _verdict(
    rows: Sequence[CaseResult], problems: Sequence[str] = (), overalls: Sequence[Overall] = ()
) -> Verdict:
    if problems:
        return Verdict.FAIL
    verdicts = [row.verdict for row in rows if row.rules.gate] + [each.verdict for each in overalls]
    return max(verdicts, key=severity, default=Verdict.PASS)


def _judge_runner(results: RunnerResults, trusted: Mapping[str, Rules]) -> list[CaseResult]:
    return [
        judge_row(
            case,
            governing_rules(case, trusted),
            results.sources[case.id],
            runner=results.name,
            total_cases=results.sources[case.id].total_cases,
        )
        for case in results.cases
    ]


def _runner_problems(
    results: RunnerResults, rows: Sequence[CaseResult], trusted: Mapping[str, Zoo], *, partial: bool
) -> list[str]:
    found = breakdowns(results)
    if partial and results.newest.shard.count > 1:
        return found
    found += gaps(results, trusted)
    # Where the change itself broke every case, their rows fail and say why.
    if found or any(map(has_run, rows)) or _verdict(rows) is Verdict.FAIL:
        return found
    return [f"No case ran on runner {results.name}."]


def _apply_acceptances(
    rows: Sequence[CaseResult], acceptances: Sequence[Acceptance]
) -> list[CaseResult]:
    covered = covered_rows(rows, acceptances)
    return [
        replace(row, verdict=Verdict.REVIEW, accepted=True)
        if row.verdict is Verdict.FAIL and (row.runner, row.id) in covered
        else row
        for row in rows
    ]


def _used_acceptances(
    rows: Sequence[CaseResult | Overall], acceptances: Sequence[Acceptance]
) -> tuple[Acceptance, ...]:
    accepted = {(row.runner, row.id) for row in rows if row.accepted}
    return tuple(
        acceptance
        for acceptance in acceptances
        if any((each.runner, each.id) in accepted for each in acceptance.regressions)
    )


def _reasons(
    rows: Sequence[CaseResult], overalls: Sequence[Overall], *, name_runner: bool
) -> Iterator[str]:
    gated: list[CaseResult | Overall] = [*(row for row in rows if row.rules.gate), *overalls]
    for each in sorted(gated, key=lambda each: -severity(each.verdict)):
        if each.verdict is not Verdict.PASS:
            where = f" on {each.runner}" if name_runner else ""
            said = explain_overall(each) if isinstance(each, Overall) else explain_row(each)
            yield f"{each.id}{where}: {said}{' (accepted)' if each.accepted else ''}"
