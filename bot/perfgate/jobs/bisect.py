"""Walks a repository's history for the search, and measures each commit that it asks about."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from perfgate.errors import RunError, UsageError
from perfgate.jobs.check import CheckRequest, run_check
from perfgate.jobs.job import Request
from perfgate.jobs.kept_runs import KeptRuns
from perfgate.judge import judge_runs
from perfgate.judge.bisection import (
    Culprit,
    Probe,
    Symptom,
    SymptomKind,
    find_culprit,
    shown_symptoms,
)
from perfgate.judge.rows import explain_row
from perfgate.records import Report, Run, RunState
from perfgate.render.figures import counted, percent, short_commit
from perfgate.sides.revisions import Refs, resolve_ref
from perfgate.store import Store
from perfgate.system.git import Commit, Repository, find_repository
from perfgate.system.progress import Progress


@dataclass(frozen=True, kw_only=True)
class BisectRequest(Request):
    good: str
    bad: str


@dataclass(frozen=True)
class Answer:
    """`merges` brought the culprit in, the innermost first."""

    culprit: Culprit
    subject: str
    merges: tuple[Commit, ...] = ()


def run_bisect(
    request: BisectRequest, store: Store, environ: Mapping[str, str], progress: Progress
) -> Answer | Report:
    """The answer, or the report which shows that the bad commit is no worse than the good one."""
    folder = request.zoo.parent
    repository = find_repository(folder, environ)
    if repository is None:
        raise UsageError(f"{request.zoo} is not in a git repository; name another with --zoo")
    good = resolve_ref(repository, request.good, "--good")
    bad = resolve_ref(repository, request.bad, "--bad")
    _require_descent(repository, good, bad, request)
    selection = (request.suite, request.patterns, str(request.target), request.runner)
    kept = KeptRuns.of((str(request.zoo.resolve()), good, bad, *selection))
    if made := len(kept):
        progress.note(f"Resuming after {counted(made, 'comparison')}")
    prober = _Prober(request, store, environ, progress, kept)
    line = _line(repository, good, bad)
    progress.note(f"Searching {counted(len(line) - 1, 'commit')}")
    found = find_culprit(line, prober.examine)
    answer = _look_inside(found, repository, prober) if isinstance(found, Culprit) else found
    kept.discard()
    return answer


@dataclass(frozen=True)
class _Prober:
    request: BisectRequest
    store: Store
    environ: Mapping[str, str]
    progress: Progress
    kept: KeptRuns

    def examine(self, probe: Probe) -> Report:
        try:
            report = judge_runs([self._run(probe, attempt) for attempt in range(probe.attempts)])
        except UsageError as error:
            # Between the ends, a zoo that cannot be read is one more commit that does not run.
            if not probe.symptoms:
                raise
            report = judge_runs([], problems=[error.message.splitlines()[0]])
        if probe.symptoms:
            self.progress.note(f"{_title(probe)}: {_finding(report, probe)}")
        return report

    def _run(self, probe: Probe, attempt: int) -> Run:
        of_cases = (each for each in probe.symptoms if each.kind is not SymptomKind.SLOWER_SUITE)
        ids = tuple(dict.fromkeys(symptom.case_id for symptom in of_cases))
        is_timed = probe.is_final or not ids or any(map(_is_about_speed, probe.symptoms))
        key = (probe.base, probe.head, ids, is_timed, probe.is_final, attempt)
        if run := self.kept.recall(key):
            return run
        self.progress.note(f"Measuring {_title(probe)}")
        check = CheckRequest(
            zoo=self.request.zoo,
            refs=Refs(base=probe.base, head=probe.head, are_merged=True),
            suite=self.request.suite,
            patterns=ids or self.request.patterns,
            target=self.request.target,
            runner=self.request.runner,
            shard=self.request.shard,
            budget_s=None if is_timed else 0,
            causes_out=self.request.causes_out if probe.is_final else None,
        )
        run = run_check(check, self.store, self.environ, self.progress, lambda _: None)
        if run.state is RunState.INTERRUPTED:
            raise KeyboardInterrupt
        if run.failure:
            raise RunError(f"runner {run.runner}: {run.failure.cause}")
        if run.base is None or run.base.commit != probe.base:
            raise UsageError(f"{short_commit(probe.head)} is a test merge; give a branch's commit")
        self.kept.keep(key, run)
        return run


def _require_descent(repository: Repository, good: str, bad: str, request: BisectRequest) -> None:
    if good == bad:
        raise UsageError(f"--good {request.good} and --bad {request.bad} are the same commit")
    fork = repository.merge_base(good, bad)
    if fork == good:
        return
    if fork == bad:
        fix = "swap them"
    elif fork:
        fix = f"try --good {fork[:12]}, where they part"
    else:
        fix = "run `git fetch --unshallow`" if repository.is_shallow() else "choose another"
    raise UsageError(f"--good {request.good} is no ancestor of --bad {request.bad}; {fix}")


def _line(repository: Repository, good: str, bad: str) -> list[str]:
    """From `good` to `bad`, by first parents wherever those descend from `good`."""
    line = [bad]
    while line[-1] != good:
        *others, last = repository.commit(line[-1]).parents
        descending = (each for each in others if repository.merge_base(good, each) == good)
        line.append(next(descending, last))
    return line[::-1]


def _look_inside(culprit: Culprit, repository: Repository, prober: _Prober) -> Answer:
    """Follow a merge into the branch that it brought. If no branch is at fault, the merge is."""
    commit = repository.commit(culprit.commit)
    for tip in () if culprit.skipped else commit.parents:
        fork = repository.merge_base(culprit.last_good, tip)
        if fork is None or fork == tip:
            continue
        inner = find_culprit(_line(repository, fork, tip), prober.examine, culprit.symptoms)
        if isinstance(inner, Culprit):
            answer = _look_inside(inner, repository, prober)
            return replace(answer, merges=(*answer.merges, commit))
    return Answer(culprit, commit.subject)


def _is_about_speed(symptom: Symptom) -> bool:
    return symptom.kind in (SymptomKind.SLOWER, SymptomKind.SLOWER_SUITE)


def _title(probe: Probe) -> str:
    return f"{short_commit(probe.head)} against {short_commit(probe.base)}"


def _finding(report: Report, probe: Probe) -> str:
    shown = shown_symptoms(report, probe.symptoms)
    if shown is None:
        reasons = (*filter(None, map(explain_row, report.cases)), *report.problems)
        return f"skipped ({next(iter(reasons), 'nothing was compared')})"
    if not shown:
        return "good"
    first = shown[0]
    size = f" {percent(first.change)}" if _is_about_speed(first) and first.change else ""
    return f"bad ({first.case_id} {first.kind}{size})"
