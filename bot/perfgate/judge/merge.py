"""Shards, runners and repeated attempts, put together into one list of cases for each runner."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from perfgate.errors import UsageError
from perfgate.grouping import grouped
from perfgate.judge.crashes import with_earlier_crashes
from perfgate.records import CaseRun, Revision, Run, RunState, SideRun
from perfgate.records.row_ids import shared_ids, zoo_id
from perfgate.text import format_names
from perfgate.zoo import Zoo, select_cases


@dataclass(frozen=True)
class RunnerResults:
    """All that one kind of runner measured.

    `runs` has the newest attempt at each shard of each selection, and `pooled` the earlier ones
    that add to `cases`. `sources` has the newest of `runs` for each of their ids, which name the
    zoo where several use one.
    """

    name: str
    runs: tuple[Run, ...]
    pooled: tuple[Run, ...]
    cases: tuple[CaseRun, ...]
    sources: Mapping[str, Run]

    @property
    def newest(self) -> Run:
        return max(self.runs, key=lambda run: run.started_at)


def merge(runs: Sequence[Run]) -> list[RunnerResults]:
    """Group runs by runner, whatever their order. Earlier attempts only add their observations."""
    _refuse_mixture(runs)
    groups = grouped(distinct(runs), attrgetter("runner", "target"))
    shared = shared_ids(runs)
    labels = [runner for runner, _ in groups]
    return [
        _merge_runner(f"{runner} ({target})" if labels.count(runner) > 1 else runner, own, shared)
        for (runner, target), own in sorted(groups.items())
    ]


def distinct(runs: Iterable[Run]) -> list[Run]:
    """Each run once, oldest first."""
    return sorted({run.id: run for run in runs}.values(), key=lambda run: (run.started_at, run.id))


def breakdowns(results: RunnerResults) -> list[str]:
    """A sentence for each of a runner's runs that did not get to its end."""
    found = []
    for run in results.runs:
        shard = f"shard {run.shard.index}/{run.shard.count} on " if run.shard.count > 1 else ""
        if run.state is RunState.INTERRUPTED:
            found.append(f"The run of {shard}runner {results.name} was interrupted.")
        elif run.state is RunState.RUNNER_BROKEN:
            cause = f": {run.failure.cause.rstrip('.')}" if run.failure else ""
            found.append(f"Runner {results.name} is unusable{cause}.")
    return list(dict.fromkeys(found))


def gaps(results: RunnerResults, trusted: Mapping[str, Zoo]) -> list[str]:
    """A sentence for each selection that lacks shards or cases, those of `trusted` included."""
    found = (
        _gap(results, shards, trusted.get(shards[-1].zoo)) for shards in _by_selection(results.runs)
    )
    return list(dict.fromkeys(filter(None, found)))


def _gap(results: RunnerResults, shards: Sequence[Run], trusted: Zoo | None) -> str | None:
    run, present = shards[-1], {each.shard.index for each in shards}
    count = run.shard.count
    if absent := [f"{index}/{count}" for index in range(1, count + 1) if index not in present]:
        return f"Runner {results.name} is missing shard {', '.join(absent)}."
    if breakdowns(results):
        return None
    expected = select_cases(trusted, run.suite, run.patterns) if trusted else []
    cases = (case for each in results.runs if each.zoo == run.zoo for case in each.cases)
    found = {name for case in cases for name in (case.id, case.renamed_from)}
    if omitted := [case.id for case in expected if case.id not in found]:
        return f"Runner {results.name} did not report on {format_names(omitted, 1)}."
    if (reported := len({case.id for each in shards for case in each.cases})) < run.total_cases:
        return f"Runner {results.name} reported on only {reported} of {run.total_cases} cases."
    return None


def _by_selection(runs: Iterable[Run]) -> list[list[Run]]:
    """Runs that were asked for the same cases, oldest first. Only these can replace each other."""
    selection = attrgetter("zoo", "suite", "patterns", "compared")
    return list(grouped(distinct(runs), selection).values())


def _refuse_mixture(runs: Sequence[Run]) -> None:
    if len(kinds := {run.kind for run in runs}) > 1:
        mixed = " and a ".join(sorted(kinds))
        raise UsageError(f"a {mixed} cannot share one report; publish them one by one")
    _refuse_different("head", [run.head for run in runs])
    _refuse_different("base", [run.base for run in runs if run.base])


def _refuse_different(side: str, revisions: Sequence[Revision]) -> None:
    if len(commits := {each.commit for each in revisions if each.commit}) > 1:
        listed = ", ".join(commit[:7] for commit in sorted(commits))
        raise UsageError(
            f"the reports measured different {side} commits ({listed}); "
            "give only reports of the same two commits"
        )


def _merge_runner(name: str, runs: Sequence[Run], shared: Collection[str]) -> RunnerResults:
    def row_id(run: Run, case: CaseRun) -> str:
        return zoo_id(run.zoo, case.id) if case.id in shared else case.id

    current = [run for attempts in _by_selection(runs) for run in _newest_shards(attempts)]
    current_ids = {run.id for run in current}
    pooled = [run for run in runs if run.id not in current_ids and _can_pool(run, runs[-1])]
    attempts: dict[str, list[tuple[Run, CaseRun]]] = defaultdict(list)
    for run in (*pooled, *distinct(current)):
        for case in run.cases:
            attempts[row_id(run, case)].append((run, replace(case, id=row_id(run, case))))
    cases, sources = [], {}
    for case_id in dict.fromkeys(row_id(*each) for each in _in_turn(current)):
        *earlier, (source, newest) = attempts[case_id]
        cases.append(_pool(newest, [each for each in earlier if _can_pool(each[0], source)]))
        sources[case_id] = source
    return RunnerResults(name, tuple(current), tuple(pooled), tuple(cases), sources)


def _newest_shards(attempts: Sequence[Run]) -> list[Run]:
    """The last attempt at each shard, of as many shards as the last attempt of all has."""
    count = attempts[-1].shard.count
    latest = {run.shard.index: run for run in attempts if run.shard.count == count}
    return [latest[index] for index in sorted(latest)]


def _in_turn(runs: Sequence[Run]) -> list[tuple[Run, CaseRun]]:
    """Each zoo's cases, taken from its shards in turn as they were dealt: the zoo's own order."""
    placed = [(place, run, case) for run in runs for place, case in enumerate(run.cases)]
    return [(run, case) for _, run, case in sorted(placed, key=lambda item: (item[1].zoo, item[0]))]


def _can_pool(one: Run, other: Run) -> bool:
    """Whether two of a runner's runs measured the same two commits."""
    is_committed = all(each.commit and not each.dirty for each in (one.head, one.base or one.head))
    return is_committed and (one.head, one.base) == (other.head, other.base)


def _pool(case: CaseRun, earlier: Sequence[tuple[Run, CaseRun]]) -> CaseRun:
    """Add earlier attempts' pairs, wrong answers and crashes, but for those of a broken runner."""
    if not earlier:
        return case
    before = [attempt for _, attempt in earlier]
    sound = [attempt for run, attempt in earlier if run.state is not RunState.RUNNER_BROKEN]
    case = replace(
        case,
        base=case.base and with_earlier_crashes(case.base, [a.base for a in sound if a.base]),
        head=case.head and with_earlier_crashes(case.head, [a.head for a in sound if a.head]),
    )
    case = _with_earlier_soaks(case, sound)
    newest_first = (case, *reversed(before))
    return replace(
        case,
        pairs=tuple(pair for attempt in (*before, case) for pair in attempt.pairs),
        base=_pool_accuracy(case.base, [attempt.base for attempt in before]),
        head=_pool_accuracy(case.head, [attempt.head for attempt in before]),
        slowdown=next(filter(None, (each.slowdown for each in newest_first)), None),
        fault_search=next(filter(None, (each.fault_search for each in newest_first)), None),
    )


def _with_earlier_soaks(case: CaseRun, before: Sequence[CaseRun]) -> CaseRun:
    """A check soaks only on a suspicion, so an attempt without one disproves no leak."""
    soaked = next((old for old in reversed(before) if old.head and old.head.soaks), None)
    if not (case.head and soaked and soaked.head) or case.head.soaks:
        return case
    base = case.base and replace(case.base, soaks=soaked.base.soaks if soaked.base else ())
    return replace(case, base=base, head=replace(case.head, soaks=soaked.head.soaks))


def _pool_accuracy(side: SideRun | None, before: Sequence[SideRun | None]) -> SideRun | None:
    if side is None:
        return None
    checks = [check for old in before if old for check in old.accuracy if check.errors]
    return replace(side, accuracy=tuple(dict.fromkeys([*checks, *side.accuracy])))
